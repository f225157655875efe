"""Waiting for confirmation, of messages and of the end of input."""

import trio

from ..core.events import Reason
from ..core.flush import Flush
from ..core.node import Life
from ..core.session import Phase
from ..runtime.station import Station
from .errors import UnconfirmedError, unconfirmed_error


class Flusher:
    def __init__(self, station: Station) -> None:
        self._station = station
        # Flushes end in the order in which they began, so only the first needs waking.
        self._in_order = trio.Lock()

    async def flush(self) -> None:
        station = self._station
        flush = station.node.flush(station.now())
        station.carry_out_soon()
        await self._conclude(flush)

    async def finish(self) -> None:
        station = self._station
        await station.host.checkpoint()
        await self._conclude(declare_end(station))
        has_plain = any(each.phase is Phase.PLAIN for each in station.node.switchboard.sessions)
        if has_plain and not await station.host.in_trio(close_plain_sessions, station):
            raise UnconfirmedError({})

    async def _conclude(self, flush: Flush) -> None:
        """In the user's own task, since each loss is reported only once."""
        station = self._station
        if self._is_over(flush):
            await station.host.checkpoint()
        while not self._is_over(flush):
            await station.host.in_trio(self._wait, flush)
        lost = flush.conclude()
        station.carry_out_soon()
        if lost is not None:
            raise unconfirmed_error(lost, station.node.inbox)

    async def _wait(self, flush: Flush) -> None:
        async with self._in_order:
            await self._station.wait_until(lambda: self._is_over(flush))

    def _is_over(self, flush: Flush) -> bool:
        return flush.is_done() or self._station.node.life >= Life.CLOSED


def declare_end(station: Station) -> Flush:
    flush = station.node.flush(station.now(), to_end=True)
    station.carry_out()
    return flush


async def close_plain_sessions(station: Station) -> bool:
    """Returns whether their far kernels have taken everything."""
    node = station.node
    plain = [each for each in node.switchboard.sessions if each.phase is Phase.PLAIN]
    for session in plain:
        node.switchboard.say_goodbye(session, Reason.CLOSED, "", station.now())
    station.carry_out()
    await station.wait_until(lambda: all(each.phase is Phase.ENDED for each in plain))
    if node.role.dials and any(link.peer.plain for link in node.role.links()):
        node.close(station.now())
        station.carry_out()
    return not any(each.last_frames_failed for each in plain)
