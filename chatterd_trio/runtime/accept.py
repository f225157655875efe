"""A listener's task: accept connections, and keep strangers from crowding out peers."""

from collections import OrderedDict
from typing import Final

import trio

from ..core.events import AcceptFailed, Notice, Reason, Rejected
from ..core.node import Life
from ..core.vitals import NameCheck
from ..transport.address import Address
from ..transport.dialling import let_anyone_in
from ..transport.tcp import Port, explain
from ..transport.tls import Credentials, HandshakeError, Tls
from .connection import run_connection
from .station import Station

MAX_UNJOINED: Final = 1024
_ACCEPT_RETRY: Final = 0.1
_QUIET_AFTER_FAILURE: Final = 60.0


class Acceptor:
    def __init__(self, station: Station, port: Port, tls: Tls | None) -> None:
        self._station = station
        self._port = port
        self._tls = tls
        self._handshakes: OrderedDict[trio.CancelScope, None] = OrderedDict()

    async def run(self) -> None:
        station = self._station
        quiet_until = station.now()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(station.beat)
            while True:
                try:
                    stream, source = await self._port.accept()
                except OSError as error:
                    if station.now() >= quiet_until:
                        self._post(AcceptFailed(explain(error)))
                    quiet_until = station.now() + _QUIET_AFTER_FAILURE
                    await trio.sleep(_ACCEPT_RETRY)
                else:
                    nursery.start_soon(self._serve, stream, source, name="connection")

    async def _serve(self, transport: trio.abc.Stream, source: Address) -> None:
        station = self._station
        join_by = station.now() + station.node.terms.timeout
        stream = transport
        why_barred: NameCheck = let_anyone_in
        self._make_way()
        try:
            if self._tls is not None:
                if (opened := await self._authenticate(self._tls, stream, source, join_by)) is None:
                    return
                stream, why_barred = opened[0], opened[1].problem
            if station.node.life < Life.CLOSED:
                session = station.node.open_session(str(source), why_barred, station.now())
                await run_connection(station, stream, session, join_by=join_by)
        finally:
            await trio.aclose_forcefully(transport)

    async def _authenticate(
        self, tls: Tls, stream: trio.abc.Stream, source: Address, deadline: float
    ) -> tuple[trio.abc.Stream, Credentials] | None:
        with trio.move_on_at(deadline) as scope:
            self._handshakes[scope] = None
            try:
                return await tls._secure(stream, expect=None)
            except HandshakeError as error:
                self._post(Rejected(str(source), str(error)))
            finally:
                self._handshakes.pop(scope, None)
        return None

    def _make_way(self) -> None:
        """The oldest gives way, since a real peer joins at once and a full line must not bar it.

        Those that are not even authenticated go first.
        """
        unjoined = self._station.node.switchboard.unjoined
        if len(self._handshakes) + len(unjoined) < MAX_UNJOINED:
            return
        if self._handshakes:
            self._handshakes.popitem(last=False)[0].cancel()
        else:
            oldest = next(iter(unjoined))
            self._station.end(oldest, Reason.REFUSED, "too many connections are waiting to join")

    def _post(self, notice: Notice) -> None:
        self._station.node.inbox.post(notice)
        self._station.carry_out()
