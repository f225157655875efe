"""From an address to an authenticated stream, under a deadline."""

import contextlib
from collections.abc import AsyncIterator
from typing import Final, NamedTuple

import trio

from .address import Address
from .tcp import Network, TcpNetwork, explain, look_up
from .tls import HandshakeError, Tls

# By resolv.conf's defaults, a resolver gives each of three nameservers 5 s, twice.
_LOOKUP_TIMEOUT: Final = 30.0
_HEAD_START: Final = 0.25  # of each address over the next, as RFC 8305 recommends


class Dialled(NamedTuple):
    stream: trio.abc.Stream
    certified: frozenset[str] | None  # the names that the peer may use; None is any
    join_by: float  # what is left of the deadline is for the peer's JOIN


@contextlib.asynccontextmanager
async def dial(
    network: Network, address: Address, *, tls: Tls | None, peer_name: str, timeout: float
) -> AsyncIterator[Dialled]:
    """Raises ConnectionError. The end of the block closes the stream, forcefully.

    `timeout` starts once the host's name has been looked up.
    """
    # Any other network has its own idea of what a host is.
    is_real = isinstance(network, TcpNetwork)
    addresses = await _look_up(address, max(timeout, _LOOKUP_TIMEOUT)) if is_real else [address]
    transport = None
    deadline = trio.current_time() + timeout
    try:
        try:
            with trio.fail_at(deadline):
                transport = await first_to_answer(network, addresses)
                opened = await tls.secure(transport, expect=peer_name) if tls else (transport, None)
        except trio.TooSlowError:
            raise ConnectionError(f"no answer within {timeout:g}s") from None
        except (OSError, HandshakeError) as error:
            raise ConnectionError(explain(error)) from None
        yield Dialled(*opened, deadline)
    finally:
        if transport is not None:
            await trio.aclose_forcefully(transport)


async def _look_up(address: Address, timeout: float) -> list[Address]:
    try:
        with trio.fail_after(timeout):
            return await look_up(address)
    except trio.TooSlowError:
        raise ConnectionError(f"looking up {address.host} took over {timeout:g}s") from None
    except OSError as error:
        raise ConnectionError(explain(error)) from None


async def first_to_answer(network: Network, addresses: list[Address]) -> trio.abc.Stream:
    if len(addresses) == 1:
        return await network.dial(addresses[0])
    streams: list[trio.abc.Stream] = []
    errors: list[OSError] = []

    async def attempt(address: Address, head_start: trio.CancelScope) -> None:
        try:
            streams.append(await network.dial(address))
            nursery.cancel_scope.cancel()
        except OSError as error:
            errors.append(error)
            head_start.cancel()

    try:
        async with trio.open_nursery() as nursery:
            for address in addresses:
                with trio.move_on_after(_HEAD_START) as head_start:
                    nursery.start_soon(attempt, address, head_start)
                    await trio.sleep_forever()
        if streams:
            return streams.pop(0)
        raise OSError("no address answered") from ExceptionGroup("each failed", errors)
    finally:
        for stream in streams:
            await trio.aclose_forcefully(stream)
