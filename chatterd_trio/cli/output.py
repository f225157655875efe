"""Writing to stdout or stderr without blocking the loop, and without changing their flags.

O_NONBLOCK belongs to the open file description, which a shell and other processes share. So a pipe
is opened a second time, for a description of our own, and anything else is written by a thread.
"""

import contextlib
import os
import select
import stat
from typing import Final

import trio

# To a terminal or a socket, which may be slow, so that progress shows.
_SMALL_WRITE: Final = 16 << 10


class Output:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._own: int | None = None
        mode = os.fstat(fd).st_mode
        self._step = _SMALL_WRITE if os.isatty(fd) or stat.S_ISSOCK(mode) else None
        if stat.S_ISFIFO(mode):
            with contextlib.suppress(OSError):  # no /proc, or another user's pipe
                self._own = os.open(f"/proc/self/fd/{fd}", os.O_WRONLY | os.O_NONBLOCK)

    async def write_some(self, data: memoryview) -> int:
        """Raises OSError. If it is cancelled, some of `data` may yet be written."""
        if self._own is None:
            return await trio.to_thread.run_sync(self._write, data, abandon_on_cancel=True)
        while True:
            try:
                return os.write(self._own, data)
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._own)

    def _write(self, data: memoryview) -> int:
        while True:
            try:
                return os.write(self._fd, data[: self._step])
            except BlockingIOError:  # it came to us non-blocking
                select.select([], [self._fd], [])

    async def wait_until_nobody_reads(self) -> None:
        if self._own is None:
            await trio.sleep_forever()
        else:
            await trio.lowlevel.wait_readable(self._own)  # for a write end, that is POLLERR
