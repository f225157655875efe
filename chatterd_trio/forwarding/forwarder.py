"""From a local port to streams."""

import contextlib
from collections.abc import AsyncIterator
from typing import Final

import trio

from ..api.endpoint import Endpoint
from ..api.errors import StreamError
from ..core.streams import MAX_STREAMS, TOO_MANY
from ..transport.address import Address
from ..transport.tcp import TcpNetwork, TcpPort, explain
from ..transport.tcp_stream import TcpStream
from ..wire.channels import check_channel_name
from ..wire.frames import check_name
from .splice import resetting, splice
from .troubles import Trouble, Troubles

LINK_WAIT: Final = 60.0
_ACCEPT_RETRY: Final = 0.1


class Forwarder:
    """What `open_forwarder` gives."""

    def __init__(
        self, endpoint: Endpoint, port: TcpPort, name: str, to: str | None, troubles: Troubles
    ) -> None:
        self._endpoint = endpoint
        self._port = port
        self._name = name
        self._to = to
        self._troubles = troubles
        self._waiting = 0

    @property
    def address(self) -> str:
        """The address really bound, as HOST:PORT."""
        return str(self._port.address)

    async def run(self) -> None:
        """Forward connections until this is cancelled, which resets them."""
        async with trio.open_nursery() as nursery:
            while True:
                try:
                    nursery.start_soon(self._serve, (await self._port.accept())[0])
                except OSError as error:
                    self._report(self._to, f"it cannot be accepted for now: {explain(error)}")
                    await trio.sleep(_ACCEPT_RETRY)

    async def _serve(self, sock: TcpStream) -> None:
        async with resetting(sock):
            if self._waiting >= MAX_STREAMS:
                return self._report(self._to, TOO_MANY)
            self._waiting += 1
            try:
                with trio.fail_after(LINK_WAIT):
                    stream = await self._endpoint.open_stream(self._name, to=self._to)
            except trio.TooSlowError:
                return self._report(self._to, f"there was no link for {LINK_WAIT:g}s")
            except (StreamError, trio.ClosedResourceError) as error:
                return self._report(self._to, str(error))
            finally:
                self._waiting -= 1
            if (failure := await splice(sock, stream)) is not None:
                self._report(stream.peer.name, failure)

    def _report(self, peer: str | None, reason: str) -> None:
        self._troubles.report(Trouble(self._name, peer, reason))


def check_service(name: str, to: str | None = None) -> None:
    """Raises ValueError unless a service could have that name, and a peer the name `to`."""
    check_channel_name(name, "a service's name")
    if to is not None:
        check_name(to)


@contextlib.asynccontextmanager
async def open_forwarder(
    endpoint: Endpoint,
    address: str,
    name: str,
    troubles: Troubles | None = None,
    *,
    to: str | None = None,
) -> AsyncIterator[Forwarder]:
    """Bind `address` for the length of an `async with` block. Entering it may raise OSError.

    Its `run` makes each connection a stream to the service `name`: on a listener, that of the peer
    whose name is `to`. A connection waits for a link for a minute, and is then reset.
    """
    check_service(name, to)
    with contextlib.closing(await TcpNetwork().bind(Address.parse(address))) as port:
        yield Forwarder(endpoint, port, name, to, troubles or Troubles())
