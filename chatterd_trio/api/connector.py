"""The dialling role, as users see it."""

import contextlib
import functools
import math
import os
import random
from collections.abc import AsyncIterator
from typing import Final, Unpack

import trio

from .. import defaults
from ..core.connector_role import why_no_join
from ..core.events import Connecting
from ..core.identity import Identity
from ..core.node import new_connector
from ..runtime.expelling import expel_the_barred
from ..runtime.redial import Redialler
from ..runtime.station import Station
from ..timing import Backoff
from ..transport.address import Address, parse_peer
from ..transport.dialling import Dialler
from ..transport.tcp import explain
from ..wire import frames
from ..wire.frames import Decoder, ProtocolError
from .endpoint import Endpoint
from .lifetime import running
from .opening import Footing, footing
from .settings import (
    Options,
    Settings,
    check_count,
    check_seconds,
    check_type,
    spell_out_options,
)

_METERED_BEATS: Final = defaults.METERED_TIMEOUT / defaults.METERED_HEARTBEAT


def _metered(options: Options) -> Options:
    heartbeat = options.get("heartbeat", defaults.METERED_HEARTBEAT)
    check_seconds(heartbeat=heartbeat)
    timeout = max(defaults.METERED_TIMEOUT, _METERED_BEATS * heartbeat)
    return Options(heartbeat=heartbeat, timeout=timeout, compress=True) | options


class Connector(Endpoint):
    """What `connect` gives: an endpoint with one link."""

    def __init__(
        self,
        station: Station,
        redialler: Redialler,
        settings: Settings,
        foot: Footing,
        peer_name: str,
    ) -> None:
        super().__init__(
            station, foot.spool(station), confirms_by_hand=settings.confirm == "manual"
        )
        self._redialler = redialler
        self._peer_name = peer_name

    @property
    def peer_name(self) -> str:
        """The name that `connect` was given for the listener."""
        return self._peer_name

    @property
    def send_space(self) -> int:
        """Roughly how many bytes could be sent now without overfilling the buffer."""
        link = self._node.role.target(None, self._station.now())
        return max(self._node.backpressure.free_bytes(link) - self._batch.size, 0)

    def redial_now(self) -> None:
        """End the backoff wait, if there is one."""
        self._redialler.redial_now()

    @property
    def _next_dial_at(self) -> float | None:
        return self._redialler.next_dial_at


@spell_out_options
def connect(
    peer: str,
    *,
    name: str,
    backoff: float = defaults.BACKOFF,
    max_backoff: float = defaults.MAX_BACKOFF,
    rng: random.Random | None = None,
    fast_redial: bool = False,
    give_up: float | None = None,
    keep_absent: float | None = None,
    guest: bool = False,
    metered: bool = False,
    history: int = 0,
    **options: Unpack[Options],
) -> contextlib.AbstractAsyncContextManager[Connector]:
    """Keep a link to `peer`, given as NAME@HOST:PORT, for the length of an `async with` block.

    Further addresses may follow, after commas, and are tried in turn. One may be unix:PATH.

    The block starts at once, linked or not. Leaving it normally waits for confirmation while there
    is progress, and raises UnconfirmedError after `linger` seconds without. Bad arguments raise
    ValueError here, and a name that our certificate lacks KeyFileError.
    """
    peer_name, addresses = parse_peer(peer)
    settings = Settings.of(name, addresses, _metered(options) if metered else options)
    settings.check_own_name()
    check_seconds(backoff=backoff, max_backoff=max_backoff)
    if give_up is not None:
        check_seconds(give_up=give_up)
    if keep_absent is not None:
        check_seconds(keep_absent=keep_absent)
    check_count(0, history=history)
    if guest and (history or settings.once):
        raise ValueError("a guest is sent no messages, so it excludes history and once")
    check_type(random.Random, "a random.Random", rng=rng)
    first_ms, max_ms = (max(round(seconds * 1000), 1) for seconds in (backoff, max_backoff))

    @contextlib.asynccontextmanager
    async def block() -> AsyncIterator[Connector]:
        terms = settings.terms(dials=True, guest=guest, metered=metered, history=history)
        async with footing(settings, terms, dials=True) as foot:
            node = new_connector(
                foot.terms,
                Identity(os.urandom(32)),
                trio.current_time(),
                peer_name=peer_name,
                fast_redial=fast_redial or metered,
                is_secure=settings.tls is not None,
                keep_absent=keep_absent or defaults.KEEP_ABSENT,
                open_store=foot.open_store,
            )
            node.inbox.post(Connecting(peer_name, ",".join(map(str, addresses))))
            station = Station(node)
            redialler = Redialler(
                station,
                node.role,
                _dialler(settings, peer_name),
                delays=Backoff(first_ms, max_ms, rng=rng),
                give_up=give_up or math.inf,
            )
            connector = Connector(station, redialler, settings, foot, peer_name)
            watch_clocks = functools.partial(
                station.watch_clocks, settings.clocks, redialler.redial_now
            )
            expel = functools.partial(expel_the_barred, station, settings.tls)
            async with running(connector, redialler.run, watch_clocks, expel):
                yield connector

    return block()


def _dialler(settings: Settings, peer_name: str) -> Dialler:
    return Dialler(
        settings.network,
        settings.addresses,
        tls=settings.tls,
        peer_name=peer_name,
        timeout=settings.timeout,
    )


@spell_out_options
async def peek(peer: str, **options: Unpack[Options]) -> str:
    """Dial `peer` and return the name in its JOIN, without joining. Raises ConnectionError."""
    peer_name, addresses = parse_peer(peer)
    settings = Settings.of(peer_name, addresses, options)
    dialler, errors = _dialler(settings, peer_name), []
    for address in dialler.round():
        try:
            return await _peek(dialler, address, settings)
        except ConnectionError as error:
            errors.append(str(error))
    raise ConnectionError("; ".join(dict.fromkeys(errors)))


async def _peek(dialler: Dialler, address: Address, settings: Settings) -> str:
    decoder, has_hung_up = Decoder(), False
    async with dialler.dial(address) as (stream, _, _):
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
