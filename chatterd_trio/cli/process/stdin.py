"""Reading stdin without blocking the loop, whatever it is: a file, a pipe, a FIFO or a terminal."""

import contextlib
import errno
import fcntl
import os
import select
import signal
import stat
from typing import Final

import trio

from ..failure import Failure

_PATH: Final = "/proc/self/fd/0"
_PROBE: Final = 4096
_FOREGROUND_POLL: Final = 0.2


def may_have_an_end() -> bool:
    """Whether it is something that a program or a file feeds, and not a person or nothing."""
    status = os.fstat(0)
    is_null = stat.S_ISCHR(status.st_mode) and status.st_rdev == os.stat(os.devnull).st_rdev
    return not (is_null or os.isatty(0))


def is_a_file() -> bool:
    return stat.S_ISREG(os.fstat(0).st_mode)


class Stdin:
    def __init__(self, *, is_needed: bool) -> None:
        self._fd = 0
        self._is_needed = is_needed
        self._is_terminal = os.isatty(0)
        self._is_file = is_a_file()
        self._terminal: int | None = None
        self._readiness = select.poll()
        self._readiness.register(0, select.POLLIN)

    def prepare(self, read_size: int) -> None:
        if self._is_terminal:
            signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # a read in the background then fails
        with contextlib.suppress(OSError):  # a pipe's usual 64 KiB makes small batches
            if fcntl.fcntl(0, fcntl.F_GETPIPE_SZ) < read_size:
                fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, read_size)

    @property
    def is_ready(self) -> bool:
        """A file is always ready, so epoll, which refuses files, never sees one."""
        return bool(self._readiness.poll(0))

    async def read(self, size: int) -> bytes:
        """Returns b"" at the end. If it is cancelled, it has read nothing."""
        while True:
            if not self.is_ready:
                await trio.lowlevel.wait_readable(self._fd)
            try:
                if not self._is_terminal:
                    return os.read(self._fd, self._to_line_end(size) if self._is_file else size)
                if not self._is_for_the_shell:
                    return os.read(self._own_terminal(), size)
            except BlockingIOError:
                continue
            except OSError as error:
                if not self._is_for_the_shell:
                    # A terminal that has hung up, or the unreadable stdin that nohup leaves.
                    if not self._is_needed and (self._is_terminal or error.errno == errno.EBADF):
                        return b""
                    raise Failure(f"cannot read stdin: {error.strerror}") from None
            await trio.sleep(_FOREGROUND_POLL)

    def _to_line_end(self, size: int) -> int:
        """A read that ends with a line need not be copied to make it so."""
        if size <= _PROBE:
            return size
        with contextlib.suppress(OSError):  # which the read itself will report, if it matters
            tail = os.pread(0, _PROBE, os.lseek(0, 0, os.SEEK_CUR) + size - _PROBE)
            if end := tail.rfind(b"\n") + 1:
                return size - _PROBE + end
        return size

    def _own_terminal(self) -> int:
        """Another reader may be quicker, so use a description of our own that does not block."""
        if self._terminal is None:
            self._terminal = 0
            with contextlib.suppress(OSError):  # no /proc, or another user's terminal
                self._terminal = os.open(_PATH, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        return self._terminal

    def await_next_writer(self) -> bool:
        """At the end of input. Returns whether this is a named FIFO, which may get more.

        A FIFO that is opened anew reports no end until another writer has come and gone. The first
        descriptor stays open, so that no writer finds it without a reader.
        """
        try:
            if not stat.S_ISFIFO(os.fstat(0).st_mode) or os.readlink(_PATH).startswith("pipe:"):
                return False
            fd = os.open(_PATH, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            if not os.path.exists(_PATH):
                return False
            raise Failure(f"cannot wait for the next writer of stdin: {error.strerror}") from None
        self._readiness.unregister(self._fd)
        self._readiness.register(fd, select.POLLIN)
        if self._fd:
            os.close(self._fd)
        self._fd = fd
        return True

    @property
    def _is_for_the_shell(self) -> bool:
        """Whether we are a background job, and this is its terminal."""
        try:
            return self._is_terminal and os.tcgetpgrp(0) != os.getpgrp()
        except OSError:  # not our controlling terminal, so job control does not apply
            return False
