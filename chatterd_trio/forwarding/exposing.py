"""From streams to a target: a TCP address or a Unix socket, which the peer knows only by a name."""

import os
from collections.abc import Collection
from typing import Final, NamedTuple, Self, cast

import trio

from ..api.endpoint import Endpoint
from ..api.stream import Stream
from ..transport.address import Address
from ..transport.dialling import first_to_answer
from ..transport.tcp import TcpNetwork, explain, look_up
from ..transport.tcp_stream import TcpStream
from ..wire.channels import check_channel_name
from .splice import resetting, splice
from .troubles import Trouble, Troubles

_DIAL_TIMEOUT: Final = 30.0


class Exposed(NamedTuple):
    """A target under a name. With `peers`, only peers of those names may reach it."""

    name: str
    target: Address | str  # the path of a Unix socket
    peers: Collection[str] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """From NAME=TARGET or NAME=TARGET@PEER,PEER. Raises ValueError."""
        name, equals, rest = text.partition("=")
        if not (name and equals and rest):
            raise ValueError(f"expected NAME=HOST:PORT or NAME=/PATH, not {text!r}")
        check_channel_name(name, "a service's name")
        target, at, peers = rest.rpartition("@") if "@" in rest else (rest, "", "")
        if at and not all(peers.split(",")):
            raise ValueError(f"expected the names of peers behind the @ of {text!r}")
        allowed = frozenset(peers.split(",")) if at else ()
        if "/" in target or target.startswith("unix:"):
            return cls(name, os.path.abspath(target.removeprefix("unix:")), allowed)
        if not (address := Address.parse(target)).port:
            raise ValueError("a target's port must be a number from 1 to 65535, not 0")
        return cls(name, address, allowed)


async def expose(
    endpoint: Endpoint,
    exposed: Exposed,
    troubles: Troubles | None = None,
    *,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Join each stream of that name to a new connection to the target, until the endpoint closes.

    Whoever may link with the endpoint may reach the target, unless `exposed.peers` limits that. A
    peer's name is to be trusted only if `Tls.checks_names`. If this is cancelled, its connections
    are reset.
    """

    async def serve(stream: Stream) -> None:
        if (failure := await _serve(stream, exposed)) is not None:
            stream.reset(failure)
            if troubles is not None:
                troubles.report(Trouble(exposed.name, stream.peer.name, failure))

    await endpoint.serve_streams(exposed.name, serve, task_status=task_status)


async def _serve(stream: Stream, exposed: Exposed) -> str | None:
    if exposed.peers and stream.peer.name not in exposed.peers:
        return "it is not offered to this peer"
    try:
        with trio.fail_after(_DIAL_TIMEOUT):
            sock = await _dial(exposed.target)
    except trio.TooSlowError:
        return "its target does not answer"
    except (OSError, UnicodeError) as error:
        return f"its target cannot be reached: {explain(error)}"
    async with resetting(sock):
        return await splice(sock, stream)


async def _dial(target: Address | str) -> TcpStream:
    address = target if isinstance(target, Address) else Address.of_path(target)
    return cast(TcpStream, (await first_to_answer(TcpNetwork(), await look_up(address)))[0])
