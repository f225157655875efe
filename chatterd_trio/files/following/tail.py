"""One file of a source, how far it has been read, and its next whole lines.

A file is known by its identity, and its content by its first bytes and those just before the
offset. The content is checked after each read, so a truncation that comes between is never missed.
"""

import os
from typing import Any, Final, NamedTuple, Self

import attrs
import xxhash

from ...wire.frames import character_boundary
from ...wire.lines import MAX_LINE
from ..identity import FileId
from .log_file import LogFile

_HEAD: Final = 256
_BACK: Final = 1024
_HOLE: Final = bytes(4096)
_NUL: Final = 0  # `in` finds a number far sooner than a bytes object


class ContentChangedError(Exception):
    """The file has been truncated or written over."""


class Reading(NamedTuple):
    lines: bytes = b""
    is_last: bool = True  # there is no more for now
    has_unfinished_line: bool = False
    oddity: str | None = None


@attrs.define(eq=False)
class Tail:
    path: str  # where it was last seen, with no symbolic links
    identity: FileId | None  # None once its content has left that file
    offset: int = 0
    size: int = 0  # when it was last read, like `modified`
    modified: int = 0
    start: int = 0  # of its first bytes, behind any hole
    head: str = ""
    back: int = 0
    digest: str = ""
    is_read: bool = False  # to its end, as of `size` and `modified`
    _zeros: tuple[int, int] = attrs.field(default=(0, 0), init=False)  # a run of them, so far

    def to_note(self) -> list[Any]:
        return list(attrs.astuple(self, recurse=False, filter=lambda field, _: field.init))

    @classmethod
    def from_note(cls, note: list[Any]) -> Self:
        path, identity, *rest = note
        return cls(path, identity and FileId(*identity), *rest)

    def looks_like(self, status: os.stat_result) -> bool:
        inode = self.identity and self.identity.inode
        return (status.st_ino, status.st_size, status.st_mtime_ns) == (
            inode,
            self.size,
            self.modified,
        )

    def move_to(self, path: str) -> None:
        self.path = path

    def leave_file(self) -> None:
        self.identity = None

    def see(self, status: os.stat_result) -> None:
        """Only of a file that is known to hold its content."""
        self.size, self.modified = status.st_size, status.st_mtime_ns

    # Its content

    def begins(self, file: LogFile) -> bool:
        """Whether the file begins as this one did, as far as it goes."""
        head = bytes.fromhex(self.head)
        return bool(found := file.read(self.start, len(head))) and head.startswith(found)

    def goes_on_in(self, file: LogFile) -> bytes | None:
        """If the file holds what has been read, the last bytes of that."""
        head = bytes.fromhex(self.head)
        if file.read(self.start, len(head)) != head:
            return None
        last = file.read(self.offset - self.back, self.back)
        return last if not self.back or xxhash.xxh3_64_hexdigest(last) == self.digest else None

    def is_in(self, file: LogFile) -> bool:
        """For its own file. If that has changed, there may be more to read."""
        holds = file.is_packed or self.goes_on_in(file) is not None
        if holds and not self.looks_like(file.status()):
            self.is_read = False
        return holds

    def adopt(self, path: str, file: LogFile, *, is_read: bool) -> None:
        """Its content is now in that file."""
        self.see(file.status())
        self.path, self.identity, self.is_read = path, file.identity, is_read
        if is_read:  # the file may be shorter than the offset, and need never be checked there
            self.back = 0
            self.head = file.read(self.start, len(self.head) // 2).hex()

    def read(self, file: LogFile, size: int, *, is_final: bool) -> Reading:
        """With `is_final`, a last line that lacks its end gets one.

        Raises ContentChangedError or OSError, and has then read nothing.
        """
        status = file.status()
        start = self._behind_hole(file)
        data, is_last, must_end = self._read_lines(file, start, size)
        cut = len(data) if must_end or (is_last and is_final) else data.rfind(b"\n") + 1
        oddity = None
        if start - self.offset >= len(_HOLE) and cut:
            oddity = "has a hole of NUL bytes, which is left out"
        elif must_end and len(data) > MAX_LINE - 4:
            oddity = "has a line over 15.5 MiB, which is split"
        # What is packed does not change, and was checked when it was adopted.
        last = b"" if file.is_packed else self.goes_on_in(file)
        if last is None:
            raise ContentChangedError
        self.see(status)
        self.is_read = is_last and cut == len(data)
        if lines := data[:cut]:
            self._pass(start, lines, last if start == self.offset else b"")
        ended = lines + b"\n" if lines[-1:] not in b"\n" else lines
        return Reading(ended, is_last, cut < len(data), oddity)

    def _behind_hole(self, file: LogFile) -> int:
        """A writer that goes on at its old place in a truncated file leaves one, as may a crash."""
        first = file.read(self.offset, len(_HOLE))
        if first == _HOLE or (first.startswith(b"\0") and not self.head):
            end, has_more = self._skip_zeros(file, self.offset)
            return end if has_more else self.offset
        return self.offset

    def _read_lines(self, file: LogFile, start: int, size: int) -> tuple[bytes, bool, bool]:
        """Some bytes, whether they are the last for now, and whether their last line must end."""
        data = file.read(start, size)
        if len(data) == size and b"\n" not in data and _HOLE not in data:
            data = file.read(start, size := MAX_LINE + 1)
        if _NUL in data and (hole := data.find(_HOLE)) >= 0:
            has_more = self._skip_zeros(file, start + hole)[1]
            return data[:hole], not has_more, has_more
        if len(data) > MAX_LINE and b"\n" not in data:
            return data[: character_boundary(data, MAX_LINE)], False, True
        return data, len(data) < size, False

    def _skip_zeros(self, file: LogFile, start: int) -> tuple[int, bool]:
        end, has_more = file.skip_zeros(self._zeros[1] if self._zeros[0] == start else start)
        self._zeros = start, end
        return end, has_more

    def _pass(self, start: int, lines: bytes, last: bytes) -> None:
        if not self.head:
            self.start = start
        if start == self.start + len(self.head) // 2:
            self.head += lines[: _HEAD - len(self.head) // 2].hex()
        last = (last + lines[-_BACK:])[-_BACK:]
        self.offset, self.back = start + len(lines), len(last)
        self.digest = xxhash.xxh3_64_hexdigest(last)
