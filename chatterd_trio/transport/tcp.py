"""The network that an endpoint dials and listens on, and the real one."""

import contextlib
import errno
import functools
import itertools
import os
import socket
import ssl
from collections.abc import Callable
from typing import Any, Final, Protocol

import trio

from . import unix
from .address import Address
from .tcp_stream import TcpStream

# accept(2) passes these on from a connection that died in the queue, and says to try again.
_GONE_BEFORE_ACCEPT: Final = frozenset(
    {errno.ECONNABORTED, errno.EPROTO, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
    | {errno.EHOSTDOWN, errno.ENOPROTOOPT, errno.ENONET, errno.EOPNOTSUPP, errno.EPERM}
)
_ACCEPTS_PER_TURN: Final = 64
_numeric: Final = functools.partial(
    socket.getaddrinfo, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST
)


class Port(Protocol):
    """A bound address."""

    address: Address

    async def accept(self) -> tuple[trio.abc.Stream, Address]: ...

    def close(self) -> None: ...


class Network(Protocol):
    """Both methods raise OSError when they fail."""

    async def dial(self, address: Address) -> trio.abc.Stream:
        """Open a connection."""

    async def bind(self, address: Address) -> Port:
        """Begin to listen."""


def explain(error: BaseException) -> str:
    """The reason in a few words. Trio keeps the errno of a failed dial in the error's cause."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(sorted({explain(each) for each in error.exceptions}))
    if isinstance(error, ssl.SSLError):  # its errno is not the system's
        return f"TLS: {(error.reason or 'error').replace('_', ' ').lower()}"
    if isinstance(error, OSError) and error.errno:
        return str(error.strerror) if error.errno < 0 else os.strerror(error.errno)
    return explain(error.__cause__) if error.__cause__ else str(error)


async def look_up(address: Address) -> list[Address]:
    """The numeric addresses of a host, in the order in which to try them. Raises OSError."""
    if address.path is not None:
        return [address]
    by_family: dict[int, list[Address]] = {}
    for family, where in await _resolve(address):
        zone = f"%{where[3]}" if family == socket.AF_INET6 and where[3] else ""
        by_family.setdefault(family, []).append(Address(where[0] + zone, where[1]))
    # The families take turns, as in RFC 8305, so that a broken one delays the other only briefly.
    return [each for turn in itertools.zip_longest(*by_family.values()) for each in turn if each]


async def _resolve(address: Address) -> list[tuple[int, tuple[Any, ...]]]:
    try:
        found = await trio.socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    except UnicodeError as error:
        raise OSError(f"not a host name: {error}") from None
    except RuntimeError as error:  # no thread can start, as on Python 3.12 once it is exiting
        raise OSError(f"cannot look up {address.host}: {error}") from None
    if not found:  # which only a custom resolver may answer
        raise OSError(f"{address.host} has no address")
    return [(family, where) for family, _, _, _, where in found]


class TcpNetwork:
    def __repr__(self) -> str:
        return "TcpNetwork()"

    async def dial(self, address: Address) -> TcpStream:
        """For an address from `look_up`."""
        if address.path is not None:
            return await unix.dial(address.path)
        [(family, _, _, _, where)] = _numeric(*address)
        sock = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            if (code := sock.connect_ex(where)) == errno.EINPROGRESS:
                await trio.lowlevel.wait_writable(sock)
                code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if code:
                raise OSError(code, os.strerror(code))
            return TcpStream(sock)
        except BaseException:
            sock.close()
            raise

    async def bind(self, address: Address) -> "TcpPort":
        if address.path is not None:
            file = unix.SocketFile(address.path)
            return TcpPort(file.socket, address, file.remove)
        # IPv4 first: the v3 programs dial nothing else.
        family, where = min(await _resolve(address), key=lambda found: found[0])
        both = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
        server = socket.create_server(where, family=family, backlog=0xFFFF, dualstack_ipv6=both)
        return TcpPort(server, Address(*server.getsockname()[:2]))


def _unmapped(host: str) -> str:
    """A socket of both families reports an IPv4 peer as ::ffff:192.0.2.1."""
    return host.removeprefix("::ffff:") if "." in host else host


class TcpPort:
    def __init__(
        self, sock: socket.socket, address: Address, clean_up: Callable[[], None] = lambda: None
    ) -> None:
        sock.setblocking(False)
        self._socket = sock
        self._accepted = 0
        self._process = os.getpid()
        self._clean_up = clean_up
        self.address = address

    async def accept(self) -> tuple[TcpStream, Address]:
        # One for each turn of a busy loop would be too slow when all peers redial at once.
        self._accepted += 1
        if self._accepted % _ACCEPTS_PER_TURN == 0:
            await trio.lowlevel.checkpoint()
        while True:
            await trio.lowlevel.checkpoint_if_cancelled()
            try:
                sock, source = self._socket.accept()
                if self.address.path is not None:
                    return TcpStream(sock), self.address
                return TcpStream(sock), Address(_unmapped(source[0]), source[1])
            except OSError as error:
                if error.errno != errno.EAGAIN and error.errno not in _GONE_BEFORE_ACCEPT:
                    raise
            await trio.lowlevel.wait_readable(self._socket)

    def close(self) -> None:
        if os.getpid() == self._process:  # a forked child's copy must not keep the port bound
            self._clean_up()
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RD)
        self._socket.close()
