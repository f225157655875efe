"""The listening role: accepting connections, and keeping strangers from crowding out peers."""

import contextlib
from collections.abc import AsyncIterator
from typing import Final, Unpack

import trio

from ..transport.address import Address
from ..transport.tcp import Port, explain
from ..transport.tls import HandshakeError
from .connection import run_connection
from .endpoint import Endpoint
from .events import AcceptFailed, Listening, Reason, Rejected
from .lifetime import running
from .roster import Roster
from .session import Session
from .settings import Options, Settings, check_positive
from .state import Link, Peer

DEFAULT_MAX_PEERS: Final = 16384
MAX_UNJOINED: Final = 1024
_ACCEPT_RETRY: Final = 0.1
_QUIET_AFTER_FAILURE: Final = 60.0


class Listener(Endpoint):
    """What `listen` gives: an endpoint with a link to each peer that has joined."""

    _station: "_Acceptor"

    @property
    def address(self) -> str:
        """The address really bound, as HOST:PORT."""
        return str(self._station.port.address)


def listen(
    address: str,
    *,
    name: str,
    relay: bool = False,
    once: bool = False,
    max_peers: int = DEFAULT_MAX_PEERS,
    keep_absent: float = 3600.0,
    **options: Unpack[Options],
) -> contextlib.AbstractAsyncContextManager[Listener]:
    """Take peers on `address`, given as HOST:PORT, for the length of an `async with` block.

    Entering it raises OSError if the address cannot be bound. Leaving it normally waits for
    confirmation while there is progress, and raises UnconfirmedError after `linger` seconds
    without. Bad arguments raise ValueError here.
    """
    settings = Settings.of(name, Address.parse(address), options)
    check_positive(max_peers=max_peers, keep_absent=keep_absent)

    @contextlib.asynccontextmanager
    async def block() -> AsyncIterator[Listener]:
        acceptor = _Acceptor(
            settings, relay=relay, once=once, max_peers=max_peers, keep_absent=keep_absent
        )
        acceptor.port = await settings.network.bind(settings.address)
        with contextlib.closing(acceptor.port):
            acceptor.inbox.post(Listening(str(acceptor.port.address)))
            async with running(acceptor):
                yield Listener(acceptor)

    return block()


class _Acceptor(Roster):
    port: Port

    async def run(self) -> None:
        # Oldest first: a scope during the TLS handshake, and then the session until it links.
        self._unjoined: dict[trio.CancelScope | Session, None] = {}
        nursery = self.nursery
        nursery.start_soon(self.heartbeat.run)
        nursery.start_soon(self.expire)
        if self.room:
            nursery.start_soon(self.room.run)
        quiet_until = trio.current_time()
        while True:
            try:
                stream, source = await self.port.accept()
            except OSError as error:
                if trio.current_time() >= quiet_until:
                    self.inbox.post(AcceptFailed(explain(error)))
                quiet_until = trio.current_time() + _QUIET_AFTER_FAILURE
                await trio.sleep(_ACCEPT_RETRY)
            else:
                nursery.start_soon(self._serve, stream, source, name="connection")

    async def _serve(self, stream: trio.abc.Stream, source: Address) -> None:
        join_by = trio.current_time() + self.settings.timeout
        try:
            opened = await self._authenticate(stream, source, join_by)
            if opened is not None and not self.parted:
                session = Session(self, source, opened[1])
                self._wait_in_line(session)
                await run_connection(opened[0], session, join_by=join_by, own_heartbeat=False)
        finally:
            await trio.aclose_forcefully(stream)

    async def _authenticate(
        self, stream: trio.abc.Stream, source: Address, deadline: float
    ) -> tuple[trio.abc.Stream, frozenset[str] | None] | None:
        if self.settings.tls is None:
            return stream, None
        with trio.move_on_at(deadline) as scope:
            self._wait_in_line(scope)
            try:
                return await self.settings.tls.secure(stream, expect=None)
            except HandshakeError as error:
                self.inbox.post(Rejected(str(source), str(error)))
            finally:
                self._unjoined.pop(scope, None)
        return None

    def _wait_in_line(self, newcomer: trio.CancelScope | Session) -> None:
        """The oldest gives way, since a real peer joins at once and a full line must not bar it."""
        if len(self._unjoined) >= MAX_UNJOINED:
            oldest = next(iter(self._unjoined))
            del self._unjoined[oldest]
            if isinstance(oldest, Session):
                oldest.end(Reason.REFUSED, "too many connections are waiting to join")
            else:
                oldest.cancel()
        self._unjoined[newcomer] = None

    def attach(
        self, session: Session, link: Link, *, resumed: bool = False, replaces: Peer | None = None
    ) -> None:
        self._unjoined.pop(session, None)
        super().attach(session, link, resumed=resumed, replaces=replaces)

    def ended(self, session: Session, reason: Reason, detail: str) -> None:
        self._unjoined.pop(session, None)
        super().ended(session, reason, detail)
