"""The block in which an endpoint lives, and the ways out of it."""

import contextlib
from collections.abc import AsyncIterator

import trio

from .endpoint import raise_unconfirmed
from .events import Dropped
from .station import Station


@contextlib.asynccontextmanager
async def running(station: Station) -> AsyncIterator[None]:
    """Run the station's tasks around the user's block."""
    error: BaseException | None = None
    async with trio.open_nursery() as nursery:
        station.nursery = nursery
        nursery.start_soon(station.run)
        nursery.start_soon(station.watch_clocks)
        try:
            try:
                yield
            except Exception:
                # Under a cancellation this gets no time, and must not hide the user's exception.
                with contextlib.suppress(trio.Cancelled):
                    await station.part()
                raise
            await _leave(station)
        except BaseException as caught:
            error = caught  # raised outside, so that the nursery does not wrap it in a group
        station.close()
        nursery.cancel_scope.shield = True
        nursery.cancel_scope.cancel()
    if error is not None:
        raise error


async def _leave(station: Station) -> None:
    station.inbox.confirm()
    if station.parted:
        return
    dispatcher, linger = station.dispatcher, station.settings.linger
    if not any(isinstance(event, Dropped) for event in station.inbox.queue):
        dispatcher.take_lost()  # the user has been told of these
    waiting_since = trio.current_time()
    lost = None
    while lost is None:
        with trio.move_on_at(waiting_since + linger):
            lost = await dispatcher.flush()
        if lost is None and dispatcher.progress_at <= waiting_since:
            lost = dispatcher.give_up()
        waiting_since = dispatcher.progress_at
    if not dispatcher.unconfirmed():
        with trio.move_on_after(linger):
            await station.take_leave()
    await station.part()
    raise_unconfirmed(lost)
