"""A connected socket as a stream."""

import errno
import fcntl
import socket
import struct
import termios
from typing import Final

import trio

from ..wire.frames import Piece
from .prompt_stream import PromptStream, Take, Watch

_TCP_NOTSENT_LOWAT: Final = 25  # from linux/tcp.h; some builds of Python lack the name
# What the kernel may hold unsent waits ahead of our confirmations and out of our sight. So it is
# little, unless the path proves to take it in a moment: then more saves many wake-ups.
_LITTLE_UNSENT: Final = 256 << 10
_MUCH_UNSENT: Final = 2 << 20
_QUICK_DRAIN: Final = 0.002
_SLOW_DRAIN: Final = 0.05
_MAX_PIECES: Final = 512  # below IOV_MAX
_DRAIN_POLL: Final = 0.02


def _translated(error: OSError) -> Exception:
    is_closed = error.errno == errno.EBADF
    return trio.ClosedResourceError() if is_closed else trio.BrokenResourceError()


class TcpStream(PromptStream):
    """trio.SocketStream first tries each read, which on an idle link nearly always fails."""

    __slots__ = ("_max_unsent", "_socket")

    def __init__(self, sock: socket.socket) -> None:
        super().__init__()
        sock.setblocking(False)
        self._socket = sock
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._limit_unsent(_LITTLE_UNSENT)

    def _limit_unsent(self, size: int) -> None:
        self._max_unsent = size
        if self._socket.family != socket.AF_UNIX:
            self._socket.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, size)

    def end_with_reset(self, resets: bool) -> None:
        """Whether a close, also that by the kernel when we are killed, is a reset."""
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))

    def _fileno(self) -> int:
        if (fd := self._socket.fileno()) < 0:
            raise trio.ClosedResourceError
        return fd

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        if max_bytes is not None and max_bytes < 1:
            raise ValueError("max_bytes must be at least 1")
        while True:
            await trio.lowlevel.wait_readable(self._fileno())
            if (data := self._receive_now(max_bytes or 1 << 16)) is not None:
                return data

    async def feed(self, take: Take, size: int, watch: Watch) -> bool:
        def read() -> bool:
            nonlocal size
            if data := self._receive_now(size):
                size = take(data)
                return size > 0
            return data is None

        await watch(self._fileno(), read)
        return not size

    def _receive_now(self, size: int) -> bytes | None:
        try:
            return self._socket.recv(size)
        except BlockingIOError:
            return None
        except OSError as error:
            raise _translated(error) from error

    def _send_some(self, pieces: list[Piece]) -> int:
        try:
            if len(pieces) == 1:
                return self._socket.send(pieces[0], socket.MSG_NOSIGNAL)
            if len(pieces) > _MAX_PIECES:
                pieces = [b"".join(pieces)]
            return self._socket.sendmsg(pieces, (), socket.MSG_NOSIGNAL)
        except BlockingIOError:
            return 0
        except OSError as error:
            raise _translated(error) from error

    async def _wait_writable(self) -> None:
        since = trio.current_time()
        await trio.lowlevel.wait_writable(self._fileno())
        took = trio.current_time() - since
        if self._socket.fileno() < 0:
            raise trio.ClosedResourceError
        if took < _QUICK_DRAIN and self._max_unsent < _MUCH_UNSENT:
            self._limit_unsent(2 * self._max_unsent)
        elif took > _SLOW_DRAIN and self._max_unsent > _LITTLE_UNSENT:
            self._limit_unsent(_LITTLE_UNSENT)

    async def _shut_down(self) -> None:
        """Also waits until the far kernel has everything.

        Once we close, the peer's next PING resets the connection and discards what is still queued.
        """
        self.shut_down_nowait()
        await self.wait_taken()

    def shut_down_nowait(self) -> None:
        try:
            self._socket.shutdown(socket.SHUT_WR)
        except OSError as error:
            raise _translated(error) from error

    async def wait_taken(self) -> None:
        """By the far kernel: all that has been written."""
        while any(fcntl.ioctl(self._fileno(), termios.TIOCOUTQ, bytes(4))):  # noqa: ASYNC110
            await trio.sleep(_DRAIN_POLL)

    async def aclose(self) -> None:
        if self._socket.fileno() >= 0:
            trio.lowlevel.notify_closing(self._socket)
            self._socket.close()
        await trio.lowlevel.checkpoint()
