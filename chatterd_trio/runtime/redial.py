"""A connector's task: dial each address under a deadline, run a connection, back off, and again."""

import trio

from ..core.connector_role import ConnectorRole
from ..core.events import DialFailed, GaveUp, Notice, Reason, Reconnecting
from ..core.node import Life
from ..core.session import Session
from ..timing import Backoff
from ..transport.address import Address
from ..transport.dialling import Dialler
from .connection import run_connection
from .station import Station


class Redialler:
    def __init__(
        self,
        station: Station,
        role: ConnectorRole,
        dialler: Dialler,
        *,
        delays: Backoff,
        give_up: float,
    ) -> None:
        self._station = station
        self._role = role
        self._dialler = dialler
        self._delays = delays
        self._give_up = give_up
        self._give_up_at = station.now() + give_up
        self._session: Session | None = None
        self._attempt_is_over = trio.Event()
        self._backoff_wait = trio.CancelScope()
        self.next_dial_at: float | None = None

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._redial)
            await self._wait_while_patient()
            nursery.cancel_scope.cancel()
        station = self._station
        self.next_dial_at = None
        if station.node.life < Life.CLOSED:
            station.node.inbox.post(GaveUp(self._give_up))
            station.node.close(station.now())
            station.carry_out()

    def redial_now(self) -> None:
        self._backoff_wait.cancel()

    async def _redial(self) -> None:
        station = self._station
        while station.node.life < Life.CLOSED:
            for address in self._dialler.round():
                if await self._attempt(address) or station.node.life >= Life.CLOSED:
                    break
            if station.node.life >= Life.CLOSED:
                return
            delay = self._delays.next_ms() / 1000
            self._role.count_redial()
            self.next_dial_at = station.now() + delay
            self._post(Reconnecting(delay))
            with trio.move_on_at(self.next_dial_at) as self._backoff_wait:
                await trio.sleep_forever()
            self.next_dial_at = None

    async def _attempt(self, address: Address) -> bool:
        """Returns whether there was a link that showed any life beyond its JOIN."""
        station = self._station
        self._session, self._attempt_is_over = None, trio.Event()
        try:
            async with self._dialler.dial(address) as (stream, why_barred, join_by):
                if station.node.life >= Life.CLOSED:
                    return False
                session = station.node.open_session(str(address), why_barred, station.now())
                self._session = session
                await run_connection(station, stream, session, join_by=join_by)
            # A full listener's JOIN may come ahead of its refusal, and that is no link.
            if session.link is None or (session.ending and session.ending[0] is Reason.REFUSED):
                return False
            if session.has_exchanged:
                self._dialler.stay()
            self._delays.reset()
            self._give_up_at = station.now() + self._give_up
            return session.has_exchanged
        except ConnectionError as error:
            self._post(DialFailed(str(error), address=str(address)))
            return False
        finally:
            self._session = None
            self._attempt_is_over.set()

    async def _wait_while_patient(self) -> None:
        while True:
            await trio.sleep_until(self._give_up_at)
            if self._session is not None and self._session.link is not None:
                await self._attempt_is_over.wait()
            if self._station.now() >= self._give_up_at:
                return

    def _post(self, notice: Notice) -> None:
        self._station.node.inbox.post(notice)
        self._station.carry_out()
