"""The block in which an endpoint lives, and the ways out of it."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Final, Protocol

import trio

from ..core.flush import Flush
from ..core.losses import Unconfirmed
from ..core.node import Life
from ..runtime.station import Station
from .endpoint import Endpoint
from .errors import StreamError, unconfirmed_error
from .flushing import close_plain_sessions, declare_end

_BRIEF_FLUSH: Final = 1.0
_STREAM_POLL: Final = 0.05


class StoreKeeper(Protocol):
    """The task behind a store that is not memory."""

    @property
    def error(self) -> Exception | None: ...

    async def run(self) -> None: ...

    async def finish(self) -> None: ...


@contextlib.asynccontextmanager
async def running(
    endpoint: Endpoint, *tasks: Callable[[], Awaitable[None]], keeper: StoreKeeper | None = None
) -> AsyncIterator[None]:
    """Run the endpoint's tasks around the user's block. A spool brings its own `keeper`."""
    station = endpoint._station
    keeper = endpoint._spool._keeper if endpoint._spool else keeper
    error: BaseException | None = None
    async with trio.open_nursery() as nursery:
        for task in (station.chores.run, *tasks, *([keeper.run] if keeper else [])):
            nursery.start_soon(task)
        try:
            try:
                yield
            except BaseException as caught:
                if not _is_made_of(caught, _forbids_waiting):
                    # Under a cancellation this gets no time, and must not hide the exception.
                    with contextlib.suppress(trio.Cancelled):
                        is_normal = _is_made_of(caught, _is_clean_exit)
                        await (_leave(station) if is_normal else _leave_in_haste(station))
                    _note_what_is_left(station, caught)
                raise
            await _leave(station)
        except BaseException as caught:
            error = caught  # raised outside, so that the nursery does not wrap it in a group
        station.cut_off()
        nursery.cancel_scope.shield = True
        nursery.cancel_scope.cancel()
    if keeper is not None:
        with trio.CancelScope(shield=True):
            await keeper.finish()
        if keeper.error is not None and not (error and _is_made_of(error, _forbids_waiting)):
            error = keeper.error  # whatever else went wrong follows from it
    if error is not None:
        raise error


def _is_made_of(error: BaseException, is_it: Callable[[BaseException], bool]) -> bool:
    """A nursery within the block wraps whatever leaves it."""
    if isinstance(error, BaseExceptionGroup):
        return all(_is_made_of(each, is_it) for each in error.exceptions)
    return is_it(error)


def _is_clean_exit(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and error.code in (0, None)


def _forbids_waiting(error: BaseException) -> bool:
    return isinstance(error, trio.Cancelled | GeneratorExit)


async def _leave(station: Station) -> None:
    node = station.node
    if node.life is Life.PARTED:
        return
    if node.inbox.drops == node.incoming.desk.drops_read:
        node.members.losses.mark_reported()  # the user has been told of these
    flush = await _flush_while_there_is_progress(station)
    is_flushed, lost = flush.is_done(), flush.conclude()
    if node.store.is_lasting:  # what is still there is safe, and what is not has been reported
        lost = None
    await _wait_while_it_shrinks(station, lambda: node.answering.unsent)
    undelivered = await _wait_while_it_shrinks(
        station, lambda: [size for link in node.role.links() for size in link.trunk.undelivered]
    )
    if is_flushed and node.life < Life.CLOSED:
        with trio.move_on_after(node.terms.linger):
            if not await _take_leave(station):
                lost = lost or Unconfirmed({})
    await station.say_goodbye()
    if lost is not None:
        raise unconfirmed_error(lost, node.inbox)
    if undelivered:
        raise StreamError(f"{undelivered} bytes of streams that were closed have not arrived")


def _begin_last_flush(station: Station) -> Flush:
    """From here on a send raises, so none can come too late for the flush."""
    station.node.stop_sending()
    flush = station.node.flush(station.now())
    station.node.incoming.confirm()
    station.carry_out()
    return flush


async def _flush_while_there_is_progress(station: Station) -> Flush:
    node, flush = station.node, _begin_last_flush(station)
    since = station.now()
    while True:
        with trio.move_on_at(since + node.terms.linger):
            await station.wait_until(lambda: flush.is_done() or _is_hopeless(station))
            return flush
        if (progress_at := flush.progress_at()) <= since:
            return flush
        since = progress_at


def _is_hopeless(station: Station) -> bool:
    """With a state directory nothing is at stake, so a peer that is away is not waited for."""
    node = station.node
    is_away = not node.members.connected and (node.role.reconnects > 0 or not node.role.dials)
    return node.life >= Life.CLOSED or (node.store.is_lasting and is_away)


async def _wait_while_it_shrinks(station: Station, find_left: Callable[[], list[int]]) -> int:
    """For bytes on channels, as long as their peers take any. Returns how many are left."""
    node, before, since = station.node, None, station.now()
    while left := find_left():
        if left != before:
            before, since = left, station.now()
        if station.now() >= since + node.terms.linger or node.life >= Life.CLOSED:
            break
        with trio.move_on_after(_STREAM_POLL):
            await station.wait_until(lambda: not (node.commons.streams or node.answering.unsent))
    return sum(left)


async def _take_leave(station: Station) -> bool:
    """With everything confirmed: end the input, and stay until those who finished have heard.

    Returns False if the last that was written to a plain peer has not reached it.
    """
    node, role = station.node, station.node.role
    if role.owes_end:
        end = declare_end(station)
        await station.wait_until(
            lambda: end.is_done() or not role.owes_end or node.life >= Life.CLOSED
        )
        if not await close_plain_sessions(station):
            return False
    await station.wait_until(lambda: not role.awaits_goodbyes)
    return True


async def _leave_in_haste(station: Station) -> None:
    node = station.node
    if node.life is not Life.PARTED:
        flush = _begin_last_flush(station)
        with trio.move_on_after(min(_BRIEF_FLUSH, node.terms.linger)):
            await station.wait_until(lambda: flush.is_done() or node.life >= Life.CLOSED)
        await station.say_goodbye()


def _note_what_is_left(station: Station, error: BaseException) -> None:
    node = station.node
    if count := node.outgoing.count(station.now())["unconfirmed_messages"]:
        fate = "wait in the state directory" if node.store.is_lasting else "were not confirmed"
        error.add_note(f"chatterd-trio: {count} of the messages sent {fate}")
