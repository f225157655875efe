"""A connected socket as a stream."""

import fcntl
import socket
import termios
from typing import Final

import trio

_TCP_NOTSENT_LOWAT: Final = 25  # from linux/tcp.h; a Python built on old headers has no name for it
_MAX_UNSENT: Final = 256 << 10
_DRAIN_POLL: Final = 0.02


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
        sock.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _MAX_UNSENT)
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
