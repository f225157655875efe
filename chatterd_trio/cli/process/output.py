"""Writing to stdout or stderr without blocking the loop, and without changing their flags.

O_NONBLOCK belongs to the open file description, which a shell and other processes share. So a pipe
is opened a second time, for a description of our own, and anything else is written by a thread.
"""

import contextlib
import errno
import fcntl
import os
import select
import stat
from collections.abc import Sequence
from typing import Final

import trio

Buffers = Sequence[bytes | bytearray | memoryview]

MAX_BUFFERS: Final = 1024  # IOV_MAX
# To a terminal or a socket, which may be slow, so that progress shows.
_SMALL_WRITE: Final = 16 << 10
_WIDEST_PIPE: Final = 1 << 20  # that needs no privilege


def ends_within_line(fd: int) -> bool:
    """Whether it appends to a file whose last line lacks its end."""
    with contextlib.suppress(OSError):  # no /proc, or not ours to read
        status = os.fstat(fd)
        appends = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_APPEND
        if stat.S_ISREG(status.st_mode) and appends and status.st_size:
            with open(f"/proc/self/fd/{fd}", "rb") as file:
                return os.pread(file.fileno(), 1, status.st_size - 1) != b"\n"
    return False


class Output:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._own: int | None = None
        status = os.fstat(fd)
        mode = status.st_mode
        self._may_be_slow = os.isatty(fd) or stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode)
        self._had_name = stat.S_ISREG(mode) and status.st_nlink > 0
        if stat.S_ISFIFO(mode):
            with contextlib.suppress(OSError):  # no /proc, or another user's pipe
                self._own = os.open(f"/proc/self/fd/{fd}", os.O_WRONLY | os.O_NONBLOCK)

    async def write_some(self, buffers: Buffers) -> int:
        """Returns 0 if it only waited. Raises OSError. If cancelled, some may yet be written."""
        if self._own is None:
            return await trio.to_thread.run_sync(self._write, buffers, abandon_on_cancel=True)
        try:
            return os.writev(self._own, buffers)
        except BlockingIOError:
            await trio.lowlevel.wait_writable(self._own)
            return 0

    def _write(self, buffers: Buffers) -> int:
        if self._may_be_slow:
            buffers = [_start_of(buffers, _SMALL_WRITE)]
        try:
            written = os.writev(self._fd, buffers)
        except BlockingIOError:  # it came to us non-blocking
            select.select([], [self._fd], [])
            return 0
        if self._had_name and not os.fstat(self._fd).st_nlink:
            raise OSError(errno.ENOENT, "its file has been deleted")
        return written

    def widen(self) -> None:
        """Give a full pipe room for the rest of a line."""
        with contextlib.suppress(OSError):
            if fcntl.fcntl(self._fd, fcntl.F_GETPIPE_SZ) < _WIDEST_PIPE:
                fcntl.fcntl(self._fd, fcntl.F_SETPIPE_SZ, _WIDEST_PIPE)

    def end(self) -> None:
        """Let the reader of a pipe see its end while we run on."""
        if self._own is not None:
            with open(os.devnull, "wb") as null:
                os.dup2(null.fileno(), self._fd)
            os.close(self._own)
            self._own = None

    async def wait_until_nobody_reads(self) -> None:
        if self._own is None:
            await trio.sleep_forever()
        else:
            await trio.lowlevel.wait_readable(self._own)  # for a write end, that is POLLERR


def _start_of(buffers: Buffers, size: int) -> bytes:
    start = bytearray()
    for buffer in buffers:
        start += buffer[: size - len(start)]
    return bytes(start)
