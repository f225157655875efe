"""Formatted records between the program's threads and the courier's.

Its lock is held only for a few steps that log nothing and wait for nothing. It is reentrant, since
a signal handler or a finalizer may log within those.
"""

import contextlib
import sys
import threading
from collections import deque
from typing import Final

from .journal import Journal

_MAX_BYTES: Final = 2 << 20
_STEP_BYTES: Final = 64 << 10  # so that even a slow collector frees some well within a wait
_PER_RECORD: Final = 64


def report(text: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):  # stderr may be gone
        sys.stderr.write(f"chatterd-trio: {text}\n")


class Tray:
    def __init__(self, max_wait: float, journal: Journal | None) -> None:
        self.journal = journal
        self._max_wait = max_wait
        self._lock = threading.RLock()
        self._freed = threading.Condition(self._lock)
        self._records: deque[bytes] = deque()
        self._size = self._dropped = 0
        self._is_closed = False
        self.was_busy = False  # at the last take, so that it would be full after a pause

    def put(self, record: bytes, *, may_wait: bool) -> bool:
        """It is kept, or dropped and counted. Returns False if the tray has closed."""
        with self._lock:
            if self._size >= _MAX_BYTES and may_wait and not self._dropped:
                self._wait_for_space()
            if self._is_closed:
                return False
            if self._size < _MAX_BYTES:
                self._add(record)
                return True
            self._dropped += 1
            is_first = self._dropped == 1
        if is_first:
            report("the log's collector takes nothing, so records are dropped until it does")
        return True

    def _add(self, record: bytes) -> None:
        self._size += len(record) + _PER_RECORD
        self._records.append(record)
        if self.journal is not None:
            self.journal.append(record)

    def _wait_for_space(self) -> None:
        """While the courier takes anything. Once it has not, nobody waits until it does."""
        while self._size >= _MAX_BYTES and not (self._dropped or self._is_closed):
            if not self._freed.wait(self._max_wait):
                return

    def take(self, space: int) -> list[bytes]:
        """About that much, or more if it is little."""
        with self._lock:
            records, taken = self._records, list[bytes]()
            self.was_busy = self._size >= _MAX_BYTES // 4
            if self._size <= space:
                self._records, self._size = deque(), 0
                taken += records
            goal = self._size - max(space, _STEP_BYTES)
            while self._records and self._size > goal:
                taken.append(record := self._records.popleft())
                self._size -= len(record) + _PER_RECORD
            dropped, self._dropped = self._dropped, 0
            if dropped:
                self._add(f"chatterd-trio: {dropped} log records were dropped here".encode())
            self._freed.notify_all()
        if dropped:
            report(f"{dropped} log records were dropped")
        return taken

    @property
    def is_empty(self) -> bool:
        return not self._records

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._freed.notify_all()

    def count_left(self) -> tuple[int, int]:
        """Once it is closed: those that it holds, and those dropped and not yet reported."""
        return len(self._records), self._dropped
