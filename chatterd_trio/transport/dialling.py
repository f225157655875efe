"""From a list of addresses to an authenticated stream, each try under a deadline."""

import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Final, NamedTuple

import trio

from .address import Address
from .tcp import Network, TcpNetwork, explain, look_up
from .tls import HandshakeError, Tls

# By resolv.conf's defaults, a resolver gives each of three nameservers 5 s, twice.
_LOOKUP_TIMEOUT: Final = 30.0
_HEAD_START: Final = 0.25  # of each address over the next, as RFC 8305 recommends


def let_anyone_in(name: str | None) -> None:
    """Without TLS."""


class Dialled(NamedTuple):
    stream: trio.abc.Stream
    why_barred: Callable[[str | None], str | None]  # says why the peer is not let in
    join_by: float  # what is left of the deadline is for the peer's JOIN


class Dialler:
    """It stays with what last worked, both among the addresses given and among one name's.

    A round tries each in turn. Whoever finds that a connection works, leaves the round.
    """

    def __init__(
        self,
        network: Network,
        addresses: list[Address],
        *,
        tls: Tls | None,
        peer_name: str,
        timeout: float,
    ) -> None:
        self._network = network
        self._addresses = deque(addresses)
        self._tls = tls
        self._peer_name = peer_name
        self._timeout = timeout
        self._untried: list[Address] = []  # of the current one's numeric addresses
        self._answered: Address | None = None
        self._good: Address | None = None

    def round(self) -> Iterator[Address]:
        """Each is for one `dial`. One comes again while its name has numeric addresses left."""
        for _ in range(len(self._addresses)):
            address, self._untried = self._addresses[0], []
            yield address
            while self._untried:
                yield address
            self._addresses.rotate(-1)

    def stay(self) -> None:
        """The last connection worked."""
        self._good = self._answered

    @contextlib.asynccontextmanager
    async def dial(self, address: Address) -> AsyncIterator[Dialled]:
        """Raises ConnectionError. The end of the block closes the stream, forcefully.

        The timeout starts once the host's name has been looked up.
        """
        candidates, self._untried = self._untried or await self._candidates(address), []
        transport, timeout = None, self._timeout
        deadline = trio.current_time() + timeout
        try:
            try:
                with trio.fail_at(deadline):
                    transport, self._answered = await first_to_answer(self._network, candidates)
                    self._untried = [each for each in candidates if each != self._answered]
                    dialled = Dialled(transport, let_anyone_in, deadline)
                    if self._tls is not None:
                        stream, proved = await self._tls._secure(transport, expect=self._peer_name)
                        dialled = Dialled(stream, proved.problem, deadline)
            except trio.TooSlowError:
                raise ConnectionError(f"no answer within {timeout:g}s") from None
            except (OSError, HandshakeError) as error:
                raise ConnectionError(explain(error)) from None
            yield dialled
        finally:
            if transport is not None:
                await trio.aclose_forcefully(transport)

    async def _candidates(self, address: Address) -> list[Address]:
        if not isinstance(self._network, TcpNetwork):  # it has its own idea of what a host is
            return [address]
        found = await _look_up(address, max(self._timeout, _LOOKUP_TIMEOUT))
        return sorted(found, key=lambda each: each != self._good)


async def _look_up(address: Address, timeout: float) -> list[Address]:
    try:
        with trio.fail_after(timeout):
            return await look_up(address)
    except trio.TooSlowError:
        raise ConnectionError(f"looking up {address.host} took over {timeout:g}s") from None
    except OSError as error:
        raise ConnectionError(explain(error)) from None


async def first_to_answer(
    network: Network, addresses: list[Address]
) -> tuple[trio.abc.Stream, Address]:
    if len(addresses) == 1:
        return await network.dial(addresses[0]), addresses[0]
    streams: list[tuple[trio.abc.Stream, Address]] = []
    errors: list[OSError] = []

    async def attempt(address: Address, head_start: trio.CancelScope) -> None:
        try:
            streams.append((await network.dial(address), address))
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
        for stream, _ in streams:
            await trio.aclose_forcefully(stream)
