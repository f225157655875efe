"""The dialling role, as users see it."""

import contextlib
import functools
import math
import os
import random
from collections.abc import AsyncIterator
from typing import Unpack

import trio

from ..core.connector_role import why_no_join
from ..core.events import Connecting
from ..core.identity import Identity
from ..core.node import new_connector
from ..core.statistics import Statistics
from ..runtime.redial import Dial, Redialler
from ..runtime.station import Station
from ..timing import Backoff
from ..transport.address import parse_peer
from ..transport.dialling import dial
from ..transport.tcp import explain
from ..wire import frames
from ..wire.frames import Decoder, ProtocolError
from .endpoint import Endpoint
from .lifetime import running
from .opening import Footing, footing
from .settings import (
    DEFAULT_KEEP_ABSENT,
    Options,
    Settings,
    check_seconds,
    check_type,
    spell_out_options,
)
from .snapshots import snapshot


class Connector(Endpoint):
    """What `connect` gives: an endpoint with one link."""

    def __init__(
        self, station: Station, redialler: Redialler, settings: Settings, foot: Footing
    ) -> None:
        super().__init__(
            station, foot.spool(station), confirms_by_hand=settings.confirm == "manual"
        )
        self._redialler = redialler

    @property
    def send_space(self) -> int:
        """Roughly how many bytes could be sent now without overfilling the buffer."""
        link = self._node.role.target(None, self._station.now())
        return max(self._node.backpressure.free_bytes(link) - self._batch.size, 0)

    def redial_now(self) -> None:
        """End the backoff wait, if there is one."""
        self._redialler.redial_now()

    def statistics(self) -> Statistics:
        return snapshot(self._station, self._redialler.next_dial_at)


@spell_out_options
def connect(
    peer: str,
    *,
    name: str,
    backoff: float = 0.2,
    max_backoff: float = 5.0,
    rng: random.Random | None = None,
    fast_redial: bool = False,
    give_up: float | None = None,
    keep_absent: float | None = None,
    guest: bool = False,
    **options: Unpack[Options],
) -> contextlib.AbstractAsyncContextManager[Connector]:
    """Keep a link to `peer`, given as NAME@HOST:PORT, for the length of an `async with` block.

    The block starts at once, linked or not. Leaving it normally waits for confirmation while there
    is progress, and raises UnconfirmedError after `linger` seconds without. Bad arguments raise
    ValueError here.
    """
    peer_name, address = parse_peer(peer)
    settings = Settings.of(name, address, options)
    check_seconds(backoff=backoff, max_backoff=max_backoff)
    if give_up is not None:
        check_seconds(give_up=give_up)
    if keep_absent is not None:
        check_seconds(keep_absent=keep_absent)
    check_type(random.Random, "a random.Random", rng=rng)
    first_ms, max_ms = (max(round(seconds * 1000), 1) for seconds in (backoff, max_backoff))

    @contextlib.asynccontextmanager
    async def block() -> AsyncIterator[Connector]:
        async with footing(settings, settings.terms(guest=guest), dials=True) as foot:
            node = new_connector(
                foot.terms,
                Identity(os.urandom(32)),
                trio.current_time(),
                peer_name=peer_name,
                fast_redial=fast_redial,
                is_secure=settings.tls is not None,
                keep_absent=keep_absent or DEFAULT_KEEP_ABSENT,
                stored=foot.stored,
            )
            node.inbox.post(Connecting(peer_name, str(address)))
            station = Station(node)
            redialler = Redialler(
                station,
                node.role,
                _dial_with(settings, peer_name),
                address=str(address),
                delays=Backoff(first_ms, max_ms, rng=rng),
                give_up=give_up or math.inf,
            )
            connector = Connector(station, redialler, settings, foot)
            watch_clocks = functools.partial(
                station.watch_clocks, settings.clocks, redialler.redial_now
            )
            async with running(connector, redialler.run, watch_clocks):
                yield connector

    return block()


def _dial_with(settings: Settings, peer_name: str) -> Dial:
    return functools.partial(
        dial,
        settings.network,
        settings.address,
        tls=settings.tls,
        peer_name=peer_name,
        timeout=settings.timeout,
    )


@spell_out_options
async def peek(peer: str, **options: Unpack[Options]) -> str:
    """Dial `peer` and return the name in its JOIN, without joining. Raises ConnectionError."""
    peer_name, address = parse_peer(peer)
    settings = Settings.of(peer_name, address, options)
    decoder, has_hung_up = Decoder(), False
    async with _dial_with(settings, peer_name)() as (stream, _, _):
        try:
            with trio.move_on_after(settings.timeout):
                async for data in stream:
                    for kind, payloads in decoder.feed(bytes(data)):
                        if kind != frames.JOIN:
                            raise ProtocolError("its first frame is not JOIN")
                        return frames.to_text(payloads[0])
                has_hung_up = True
        except (trio.BrokenResourceError, ProtocolError) as error:
            raise ConnectionError(explain(error)) from None
    raise ConnectionError(why_no_join(has_hung_up=has_hung_up, is_secure=settings.tls is not None))
