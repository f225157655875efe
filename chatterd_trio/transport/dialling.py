"""From an address to an authenticated stream, under a deadline."""

import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple

import trio

from .address import Address
from .tcp import Network, explain
from .tls import HandshakeError, Tls


class Dialled(NamedTuple):
    stream: trio.abc.Stream
    certified: frozenset[str] | None  # the names that the peer may use; None is any
    join_by: float  # what is left of the deadline is for the peer's JOIN


@contextlib.asynccontextmanager
async def dial(
    network: Network, address: Address, *, tls: Tls | None, peer_name: str, timeout: float
) -> AsyncIterator[Dialled]:
    """Raises ConnectionError. The end of the block closes the stream, forcefully."""
    transport = None
    deadline = trio.current_time() + timeout
    try:
        try:
            with trio.fail_at(deadline):
                transport = await network.dial(address)
                opened = await tls.secure(transport, expect=peer_name) if tls else (transport, None)
        except trio.TooSlowError:
            raise ConnectionError(f"no answer within {timeout:g}s") from None
        except (OSError, HandshakeError) as error:
            raise ConnectionError(explain(error)) from None
        yield Dialled(*opened, deadline)
    finally:
        if transport is not None:
            await trio.aclose_forcefully(transport)
