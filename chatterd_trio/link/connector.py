"""The dialling role, as users see it."""

import contextlib
import math
import random
from collections.abc import AsyncIterator
from typing import Unpack

import trio

from ..timing import Backoff
from ..transport.address import parse_peer, to_name
from ..transport.tcp import explain
from ..wire import frames
from ..wire.frames import Decoder, ProtocolError
from .dialer import Dialer, why_no_join
from .endpoint import Endpoint, raise_unconfirmed
from .lifetime import running
from .settings import Options, Settings, check_positive


class Connector(Endpoint):
    """What `connect` gives: an endpoint with one link."""

    _station: Dialer

    def redial_now(self) -> None:
        """End the backoff wait, if there is one."""
        self._station.backoff_wait.cancel()

    async def finish(self) -> None:
        """Declare the end of input, and wait through any outage until all of it is confirmed.

        Receiving goes on, unless the peer is plain: that one can only be told by closing. If this
        is cancelled, the end stays declared. Raises UnconfirmedError if the connector gives up.
        """
        await trio.lowlevel.checkpoint()
        await self._station.finish()
        raise_unconfirmed(self._dispatcher.unconfirmed())


def connect(
    peer: str,
    *,
    name: str,
    backoff: float = 0.2,
    max_backoff: float = 5.0,
    rng: random.Random | None = None,
    fast_redial: bool = False,
    give_up: float | None = None,
    **options: Unpack[Options],
) -> contextlib.AbstractAsyncContextManager[Connector]:
    """Keep a link to `peer`, given as NAME@HOST:PORT, for the length of an `async with` block.

    The block starts at once, linked or not. Leaving it normally waits for confirmation while there
    is progress, and raises UnconfirmedError after `linger` seconds without. Bad arguments raise
    ValueError here.
    """
    peer_name, address = parse_peer(peer)
    settings = Settings.of(name, address, options)
    check_positive(backoff=backoff, max_backoff=max_backoff, give_up=give_up)
    first_ms, max_ms = (max(round(seconds * 1000), 1) for seconds in (backoff, max_backoff))

    @contextlib.asynccontextmanager
    async def block() -> AsyncIterator[Connector]:
        delays = Backoff(first_ms, max_ms, rng=rng)
        dialer = Dialer(settings, peer_name, delays, fast_redial, give_up or math.inf)
        async with running(dialer):
            yield Connector(dialer)

    return block()


async def peek(peer: str, **options: Unpack[Options]) -> str:
    """Dial `peer` and return the name in its JOIN, without joining. Raises ConnectionError."""
    peer_name, address = parse_peer(peer)
    settings = Settings.of(peer_name, address, options)
    decoder = Decoder()
    async with settings.dial(peer_name) as (stream, _, _):
        try:
            with trio.fail_after(settings.timeout):
                async for data in stream:
                    for kind, payloads in decoder.feed(bytes(data)):
                        if kind != frames.JOIN:
                            raise ProtocolError("its first frame is not JOIN")
                        return to_name(payloads[0])
        except trio.TooSlowError:
            raise ConnectionError(why_no_join(settings, hung_up=False)) from None
        except (trio.BrokenResourceError, ProtocolError) as error:
            raise ConnectionError(explain(error)) from None
    raise ConnectionError(why_no_join(settings, hung_up=True))
