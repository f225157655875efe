"""How far a file that is a program's input has been spooled, so that the next run goes on there."""

import os
from typing import TYPE_CHECKING, Final

from .identity import FileId

if TYPE_CHECKING:
    from ..api.state import Spool

_GROUP: Final = "input"
_MAX_FILES: Final = 256


class InputPlace:
    """For a regular file. One that has changed in any way counts as another."""

    def __init__(self, fd: int, spool: "Spool") -> None:
        self._fd = fd
        self._spool = spool
        status, self._start = os.fstat(fd), os.lseek(fd, 0, os.SEEK_CUR)
        self._key = repr((*FileId.of(fd), status.st_size, status.st_mtime_ns, self._start))
        self.earlier: int = spool.bookmarks(_GROUP).get(self._key, 0)  # bytes of earlier runs
        self._added = 0

    @property
    def is_within_line(self) -> bool:
        """Whether earlier runs have stopped there."""
        around = os.pread(self._fd, 2, max(self._start + self.earlier - 1, 0))
        return self.earlier > 0 and len(around) == 2 and not around.startswith(b"\n")

    def go_on(self) -> None:
        """Seek behind what earlier runs have spooled."""
        self._added = self.earlier
        os.lseek(self._fd, self._start + self.earlier, os.SEEK_SET)

    def add(self, lines: bytes) -> None:
        """Like `Spool.add`, for the next bytes of the file."""
        self._spool.add(lines)
        self.advance(len(lines))

    def advance(self, size: int) -> None:
        """So many more bytes have been dealt with, by sends since the task last waited."""
        spool = self._spool
        self._added += size
        spool.bookmark(_GROUP, self._key, self._added)
        if len(known := spool.bookmarks(_GROUP)) > _MAX_FILES:
            spool.bookmark(_GROUP, next(iter(known)), None)
