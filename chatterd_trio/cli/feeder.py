"""From stdin to the link."""

import contextlib
import errno
import fcntl
import os
import select
import signal
from typing import Final

import trio

from .. import MAX_MESSAGE, Endpoint, LineBuffer
from .failure import Failure

_MAX_READ: Final = 256 << 10
_MIN_READ: Final = 4 << 10
_RAW_LINE: Final = 1 << 20
_FOREGROUND_POLL: Final = 0.2


class Feeder:
    def __init__(
        self, endpoint: Endpoint, *, raw: bool, buffer_bytes: int, is_needed: bool
    ) -> None:
        self._endpoint = endpoint
        self._read_size = min(max(buffer_bytes, _MIN_READ), _MAX_READ)
        self._lines = LineBuffer(_RAW_LINE if raw else MAX_MESSAGE - 2 * _MAX_READ)
        self._is_needed = is_needed
        self._ready = b""
        self._is_terminal = os.isatty(0)
        self._readiness = select.poll()
        self._readiness.register(0, select.POLLIN)

    async def run(self) -> None:
        """Send stdin to its end. If it is cancelled, `send_rest` sends what it had read."""
        if self._is_terminal:
            signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # a read in the background then fails
        with contextlib.suppress(OSError):  # a pipe's usual 64 KiB makes small batches
            if fcntl.fcntl(0, fcntl.F_GETPIPE_SZ) < self._read_size:
                fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, self._read_size)
        while chunk := await self._read():
            self._ready = self._lines.feed(chunk)
            await self._endpoint.send_lines(self._ready)
            self._ready = b""
        await self.send_rest()

    async def send_rest(self) -> None:
        self._ready += self._lines.rest()
        if self._ready:
            await self._endpoint.send_lines(self._ready)
            self._ready = b""

    def count_unsent(self) -> int:
        self._ready += self._lines.rest()
        return self._ready.count(b"\n") + (self._ready[-1:] not in b"\n")

    async def _read(self) -> bytes:
        while True:
            # A file is always ready, so epoll, which refuses files, never sees one.
            if not self._readiness.poll(0):
                await trio.lowlevel.wait_readable(0)
            if self._is_terminal and _in_background():
                await trio.sleep(_FOREGROUND_POLL)  # that input is for the shell
                continue
            try:
                if self._is_terminal:  # another reader may have been quicker, and then this blocks
                    return await trio.to_thread.run_sync(
                        os.read, 0, _MAX_READ, abandon_on_cancel=True
                    )
                return os.read(0, self._read_size)
            except BlockingIOError:
                pass
            except OSError as error:
                if self._is_terminal and _in_background():
                    continue
                # A terminal that has hung up, or the unreadable stdin that nohup leaves.
                if not self._is_needed and (self._is_terminal or error.errno == errno.EBADF):
                    return b""
                raise Failure(f"cannot read stdin: {error.strerror}") from None


def _in_background() -> bool:
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:  # not our controlling terminal, so job control does not apply
        return False
