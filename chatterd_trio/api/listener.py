"""The listening role, as users see it."""

import contextlib
import functools
import os
from collections.abc import AsyncIterator
from typing import Final, Unpack, cast

import trio

from .. import defaults
from ..core.events import Listening
from ..core.identity import Identity
from ..core.listener_role import ListenerRole
from ..core.node import Node, new_listener
from ..core.peer import Peer
from ..core.taking_back import take_back
from ..runtime.accept import Acceptor
from ..runtime.expelling import expel_the_barred
from ..runtime.station import Station
from ..transport.address import Address, parse_address
from .endpoint import Endpoint
from .lifetime import running
from .nats import Nats
from .opening import Footing, footing
from .sending import no_such_peer
from .settings import (
    Options,
    Settings,
    check_count,
    check_seconds,
    spell_out_options,
)

_LEAST_LOG: Final = 1 << 20


class Listener(Endpoint):
    """What `listen` gives: an endpoint with a link to each peer that has joined."""

    def __init__(
        self,
        station: Station,
        address: Address,
        settings: Settings,
        foot: Footing,
    ) -> None:
        super().__init__(
            station, foot.spool(station), confirms_by_hand=settings.confirm == "manual"
        )
        self._address = address
        self._liaison = foot.liaise(station) if foot.liaise else None

    @property
    def address(self) -> str:
        """The address really bound, as HOST:PORT."""
        return str(self._address)

    @property
    def nats_failing(self) -> str | None:
        """Why its room cannot reach JetStream for now, if so."""
        return self._liaison.failing if self._liaison else None

    def take_back(self, peer: Peer | str) -> list[bytes]:
        """Return what was sent to that peer alone and is not confirmed, and keep it no longer.

        The peer may have dealt with some of it, or may yet. It sees no gap, and no flush waits for
        these messages or reports them. What a new process of that name has taken over stays there.
        """
        self._sender.check_process()
        if self._liaison is not None:
            return []  # its room has no messages for one peer
        node, spool = cast(Node[ListenerRole], self._node), self._spool
        try:
            taken = take_back(
                node, peer, spool._take_private if spool else None, self._station.now()
            )
        except (KeyError, TypeError):
            raise no_such_peer(peer) from None
        self._station.carry_out_soon()
        return [message for record in taken for message in record.messages()]


@spell_out_options
def listen(
    address: str,
    *,
    name: str,
    relay: bool = False,
    history: bool = True,
    nats: Nats | str | None = None,
    max_peers: int = defaults.MAX_PEERS,
    keep_absent: float | None = None,
    stall: float | None = None,
    **options: Unpack[Options],
) -> contextlib.AbstractAsyncContextManager[Listener]:
    """Take peers on `address`, HOST:PORT or unix:PATH, for the length of an `async with` block.

    Entering it raises OSError if the address cannot be bound. Leaving it normally waits for
    confirmation while there is progress, and raises UnconfirmedError after `linger` seconds
    without. Bad arguments raise ValueError here, and a name that our certificate lacks
    KeyFileError. With `nats`, the block raises NatsError if the room cannot be had, or is deleted.
    """
    settings = Settings.of(name, [parse_address(address)], options)
    settings.check_own_name()
    check_count(max_peers=max_peers)
    if keep_absent is not None:
        check_seconds(keep_absent=keep_absent)
    if stall is not None:
        check_seconds(stall=stall)
    room = None if nats is None else _checked_room(nats, relay, settings)

    @contextlib.asynccontextmanager
    async def block() -> AsyncIterator[Listener]:
        terms = settings.terms(dials=False, stall=stall, has_history=relay and history)
        if room is None:
            opening = footing(settings, terms, dials=False, lets_absent_go=keep_absent is not None)
        else:
            from .joining import joining

            opening = joining(room, terms, settings.spool_bytes)
        async with opening as foot:
            node = new_listener(
                foot.terms,
                Identity(os.urandom(32), foot.room_id),
                trio.current_time(),
                relay=relay,
                max_peers=max_peers,
                keep_absent=keep_absent or defaults.KEEP_ABSENT,
                open_store=foot.open_store,
            )
            station = Station(node)
            with contextlib.closing(await settings.network.bind(settings.addresses[0])) as port:
                node.inbox.post(Listening(str(port.address)))
                listener = Listener(station, port.address, settings, foot)
                accept = Acceptor(station, port, settings.tls).run
                watch = functools.partial(station.watch_clocks, settings.clocks, lambda: None)
                expel = functools.partial(expel_the_barred, station, settings.tls)
                async with running(listener, accept, watch, expel, keeper=listener._liaison):
                    yield listener

    return block()


def _checked_room(nats: Nats | str, relay: bool, settings: Settings) -> Nats:
    if not relay:
        raise ValueError("NATS is for a room, so it needs relay")
    if settings.state is not None:
        raise ValueError("a listener on NATS keeps nothing itself, so it takes no state directory")
    if settings.once:
        raise ValueError("a room on NATS has no single peer, so it excludes once")
    if settings.spool_bytes < _LEAST_LOG:
        raise ValueError("a room on NATS needs a size of at least 1 MiB")
    return nats if isinstance(nats, Nats) else Nats(nats)
