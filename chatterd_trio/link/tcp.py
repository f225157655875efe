"""The network that an endpoint dials and listens on, and the real one."""

import errno
import fcntl
import os
import socket
import ssl
import termios
from typing import Final, Protocol

import trio

from .address import Address

# accept(2) passes these on from a connection that died in the queue, and says to try again.
_GONE_BEFORE_ACCEPT: Final = frozenset(
    {errno.ECONNABORTED, errno.EPROTO, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
    | {errno.EHOSTDOWN, errno.ENOPROTOOPT, errno.ENONET, errno.EOPNOTSUPP, errno.EPERM}
)
_ACCEPTS_PER_TURN: Final = 64
_MAX_UNSENT: Final = 256 << 10
_DRAIN_POLL: Final = 0.02


class Port(Protocol):
    """A bound address."""

    address: Address

    async def accept(self) -> tuple[trio.abc.Stream, Address]: ...

    def close(self) -> None: ...


class Network(Protocol):
    """Both methods raise OSError when they fail."""

    async def dial(self, address: Address) -> trio.abc.Stream: ...

    async def bind(self, address: Address) -> Port: ...


def explain(error: BaseException) -> str:
    """The reason in a few words. Trio keeps the errno of a failed dial in the error's cause."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(sorted({explain(each) for each in error.exceptions}))
    if isinstance(error, ssl.SSLError):  # its errno is not the system's
        return f"TLS: {(error.reason or 'error').replace('_', ' ').lower()}"
    if isinstance(error, OSError) and error.errno:
        return str(error.strerror) if error.errno < 0 else os.strerror(error.errno)
    return explain(error.__cause__) if error.__cause__ else str(error)


class TcpNetwork:
    async def dial(self, address: Address) -> trio.abc.Stream:
        try:
            stream = await trio.open_tcp_stream(*address)
        except UnicodeError as error:
            raise OSError(f"not a host name: {error}") from None
        return TcpStream(socket.socket(fileno=stream.socket.detach()))

    async def bind(self, address: Address) -> Port:
        try:
            found = await trio.socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
        except UnicodeError as error:
            raise OSError(f"not a host name: {error}") from None
        # IPv4 first: the v3 programs dial nothing else.
        family, _, _, _, where = min(found, key=lambda info: info[0])
        return _TcpPort(socket.create_server(where, family=family, backlog=0xFFFF))


class _TcpPort:
    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self._socket = sock
        self._accepted = 0
        self.address = Address(*sock.getsockname()[:2])

    async def accept(self) -> tuple[trio.abc.Stream, Address]:
        # One for each turn of a busy loop would be too slow when all peers redial at once.
        self._accepted += 1
        if self._accepted % _ACCEPTS_PER_TURN == 0:
            await trio.lowlevel.checkpoint()
        while True:
            await trio.lowlevel.checkpoint_if_cancelled()
            try:
                sock, source = self._socket.accept()
                return TcpStream(sock), Address(*source[:2])
            except OSError as error:
                if error.errno != errno.EAGAIN and error.errno not in _GONE_BEFORE_ACCEPT:
                    raise
            await trio.lowlevel.wait_readable(self._socket)

    def close(self) -> None:
        self._socket.close()


class TcpStream(trio.abc.HalfCloseableStream):
    """A socket with one reader and one writer, at one task switch for a read and none for a write.

    trio.SocketStream first tries each read, which on an idle link nearly always fails, and
    yields after each write, where our writer is about to wait anyway. So unlike it, a write that
    does not block and a close are not checkpoints.
    """

    __slots__ = ("_socket",)

    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        # Or megabytes would wait in the kernel, ahead of our confirmations and out of our sight.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MAX_UNSENT)
        self._socket = sock

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._socket.fileno())
            try:
                return self._socket.recv(max_bytes or 1 << 16)
            except BlockingIOError:
                pass
            except OSError as error:
                raise trio.BrokenResourceError from error

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        while True:
            try:
                sent = self._socket.send(data, socket.MSG_NOSIGNAL)
            except BlockingIOError:
                sent = 0
            except OSError as error:
                raise trio.BrokenResourceError from error
            if sent == len(data):
                return
            data = memoryview(data)[sent:]
            await self.wait_send_all_might_not_block()

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.wait_writable(self._socket.fileno())

    async def send_eof(self) -> None:
        """Also waits until the far kernel has everything.

        Once we close, the peer's next PING resets the connection and discards what is still queued.
        """
        await trio.lowlevel.checkpoint()
        try:
            self._socket.shutdown(socket.SHUT_WR)
        except OSError as error:
            raise trio.BrokenResourceError from error
        while any(fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4))):  # noqa: ASYNC110
            await trio.sleep(_DRAIN_POLL)

    async def aclose(self) -> None:
        if self._socket.fileno() >= 0:
            trio.lowlevel.notify_closing(self._socket)
            self._socket.close()
