"""Unix sockets, which their file's mode protects."""

import contextlib
import errno
import os
import socket
import stat
from typing import Final

import trio

from .tcp_stream import TcpStream

_MODE: Final = 0o660  # less the umask. To connect takes the right to write.
_FULL_QUEUE_RETRY: Final = 0.02


def _new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)


async def dial(path: str) -> TcpStream:
    """The caller sets the deadline. Raises OSError."""
    sock = _new_socket()
    try:
        while True:
            try:
                sock.connect(path)
                return TcpStream(sock)
            except BlockingIOError:  # its queue is full, and nothing will tell when it is not
                await trio.sleep(_FULL_QUEUE_RETRY)
    except BaseException:
        sock.close()
        raise


class SocketFile:
    """A listening socket and its file. It replaces only a socket on which nobody listens."""

    def __init__(self, path: str) -> None:
        """Raises OSError."""
        self._path = os.path.abspath(path)
        self.socket = _new_socket()
        try:
            os.fchmod(self.socket.fileno(), _MODE)  # before, so that it is never open to others
            try:
                self.socket.bind(path)
            except OSError as error:
                if error.errno != errno.EADDRINUSE or not _is_stale(path):
                    raise
                os.unlink(path)
                self.socket.bind(path)
            self.socket.listen(0xFFFF)
            self._status = os.lstat(path)
        except BaseException:
            self.socket.close()
            raise

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            if os.path.samestat(os.lstat(self._path), self._status):
                os.unlink(self._path)


def _is_stale(path: str) -> bool:
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise OSError("a file that is not a socket is there")
    with _new_socket() as probe:
        return probe.connect_ex(path) == errno.ECONNREFUSED
