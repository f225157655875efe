"""One process's records, from the logging call until they are in a spool.

A call cannot wait for a commit, but it can append to a file, which a kill does not undo.

    journal/NAME/          locked while its process lives, and gone once all is confirmed
    journal/NAME/folder    the number of the state directory whose spool takes these records
    journal/NAME/123       records from that number on: each is a u32 length and the bytes

That spool's bookmark for NAME counts the records that it has, so none is sent twice.
"""

import contextlib
import fcntl
import os
import shutil
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Final, Self

BOOKMARKS: Final = "journal"
_SEGMENT_BYTES: Final = 4 << 20


class Journal:
    def __init__(self, path: Path) -> None:
        """Raises OSError, also if its process lives."""
        self.path = path
        self._lock: int | None = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        self._segment: int | None = None
        self._starts: deque[int] = deque()
        self._count = self._size = 0
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self.close()
            raise

    @classmethod
    def create(cls, state: Path) -> Self:
        """Raises OSError."""
        name = f"{time.time_ns():020}-{os.urandom(4).hex()}"  # the time only sorts them
        (draft := state / "journal" / f".{name}").mkdir(0o700, parents=True)
        journal = cls(draft)
        journal.path = draft.rename(draft.with_name(name))
        return journal

    @classmethod
    def each_left_in(cls, state: Path) -> Iterator[Self]:
        """Those of processes that have ended. Close each."""
        for path in sorted(state.glob("journal/[0-9]*")):
            try:
                journal = cls(path)
            except OSError:
                continue
            yield journal

    def append(self, record: bytes) -> None:
        """On a full disk the record is only in memory, and the spool will say why."""
        try:
            if self._segment is None or self._size >= _SEGMENT_BYTES:
                self._end_segment()
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                self._segment = os.open(f"{self.path}/{self._count}", flags, 0o600)
                self._starts.append(self._count)
            self._size += (size := os.writev(self._segment, [len(record).to_bytes(4), record]))
            if size < 4 + len(record):
                self._end_segment()
        except OSError:
            self._end_segment()
        self._count += 1

    def _end_segment(self) -> None:
        segment, self._segment, self._size = self._segment, None, 0
        if segment is not None:
            os.close(segment)

    def has_spent_segment(self, spooled: int) -> bool:
        return len(self._starts) > 1 and self._starts[1] <= spooled

    def delete_spent_segments(self, spooled: int) -> None:
        while self.has_spent_segment(spooled):
            with contextlib.suppress(OSError):
                (self.path / str(self._starts.popleft())).unlink()

    @property
    def folder(self) -> int | None:
        try:
            return int((self.path / "folder").read_text())
        except (OSError, ValueError):
            return None

    def give_to(self, folder: int) -> None:
        """Before that folder's spool gets any record."""
        with contextlib.suppress(OSError):
            (self.path / "folder").write_text(str(folder))

    def read(self, skipped: int) -> Iterator[tuple[list[bytes], int]]:
        """Each segment's records behind the `skipped`, and the count up to its end."""
        for start in sorted(int(each.name) for each in self.path.glob("[0-9]*")):
            data, records, at = (self.path / str(start)).read_bytes(), [], 0
            while (stop := at + 4 + int.from_bytes(data[at : at + 4])) <= len(data):
                records.append(data[at + 4 : stop])
                at = stop
            if unsent := records[max(skipped - start, 0) :]:
                yield unsent, start + len(records)

    def delete(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def close(self) -> None:
        """In a forked child too, which leaves its parent's lock as it is."""
        self._end_segment()
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)
