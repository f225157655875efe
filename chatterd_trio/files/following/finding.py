"""After a rotation: where a file has gone, and which files have come and gone from its path."""

import contextlib
import os
from collections.abc import Iterator
from typing import Final, NamedTuple

from ..identity import FileId
from .log_file import LogFile, unpacked_name
from .rotation import age_by_name, has_suffix
from .surroundings import Surroundings
from .tail import Tail

_SECOND: Final = 10**9
_SAMPLE: Final = 1024
_FIRST_SAMPLE: Final = 128 << 10  # well beyond any header


class Stranger(NamedTuple):
    """A file that belongs to no source. They sort by age."""

    modified: int
    age_by_name: int
    path: str
    identity: FileId


def _opened(path: str) -> Iterator[LogFile]:
    """The file, if it can be opened."""
    with contextlib.suppress(OSError):
        yield LogFile(path)


def find_renamed(tail: Tail, around: Surroundings) -> LogFile | None:
    """The very file, under whatever name. It is then held open."""
    if (file := around.held(tail)) is not None:
        tail.move_to(file.current_path() or tail.path)
        return file
    if tail.identity is None:
        return None
    folder, inode = os.path.dirname(tail.path), tail.identity.inode

    def places() -> Iterator[str]:
        yield tail.path
        yield from around.relatives(tail.path)
        yield from around.by_inode(folder, inode)

    for path in places():
        try:
            if os.stat(path).st_ino != inode:
                continue
            file = LogFile(path)
        except FileNotFoundError:
            continue
        if file.identity == tail.identity:
            tail.move_to(path)
            around.hold(tail, file)
            return file
        file.close()
    return None


def strangers(beside: list[str], around: Surroundings) -> list[Stranger]:
    found = []
    for path in {each for one in beside for each in around.relatives(one)}:
        is_being_packed = (twin := unpacked_name(path)) is not None and os.path.exists(twin)
        for file in () if is_being_packed or os.path.islink(path) else _opened(path):
            with file:
                if not around.is_owned(file.identity):
                    modified = file.status().st_mtime_ns
                    found.append(Stranger(modified, age_by_name(path), path, file.identity))
    return sorted(found)


def find_copy(
    tail: Tail, among: list[Stranger], held: LogFile | None = None, *, is_truncated: bool = False
) -> tuple[Stranger, LogFile, bool] | None:
    """The oldest that holds its content, open, and whether that has all been read."""
    # Some packers keep a file's time only to the second.
    later = [each for each in among if each.modified // _SECOND >= tail.modified // _SECOND]
    if not tail.head:  # then only its name or its time can tell
        time = held.status().st_mtime_ns if held else tail.modified
        # A deleted file lives on only if it was packed, and a truncated one in any copy.
        is_truncated |= tail.identity is None
        copies = (each for each in later if is_truncated or unpacked_name(each.path))
        later = [each for each in copies if _may_hold_unread(each, tail, time)]
    for stranger in later:
        for file in _opened(stranger.path):
            with contextlib.suppress(OSError):
                if (is_read := _holds(file, tail)) is not None:
                    return stranger, file, is_read
            file.close()
    return None


def _may_hold_unread(stranger: Stranger, tail: Tail, time: int) -> bool:
    is_later = stranger.modified > time and has_suffix(stranger.path, tail.path)
    return is_later or stranger.modified in (time, time - time % _SECOND)


def is_backup(stranger: Stranger, tail: Tail) -> bool:
    """Whether it is a copy of that file which is no newer than the file itself."""
    with contextlib.suppress(OSError), LogFile(tail.path) as file:
        if file.identity == tail.identity and file.status().st_mtime_ns >= stranger.modified:
            return may_be_copy(stranger.path, tail.path)
    return False


def _holds(file: LogFile, tail: Tail) -> bool | None:
    if not tail.head:
        return False
    if not tail.begins(file):
        return None
    if file.is_packed and tail.is_read and file.status().st_mtime_ns == tail.modified:
        return True  # without unpacking it all
    if tail.goes_on_in(file) is not None:
        return False
    # A copy ends short of us if we read what was written between the copying and the truncation.
    is_short = tail.identity is None and not file.read(tail.offset - 1, 1)
    return True if is_short else None


def is_start_of(path: str, original: str) -> bool:
    """Whether the file holds what the other begins with, by a sample at each end."""
    with contextlib.suppress(OSError), LogFile(path) as file, LogFile(original) as other:
        size = _FIRST_SAMPLE if file.is_packed else file.status().st_size
        for start in (0, max(size - _SAMPLE, 0)):
            sample = file.read(start, _SAMPLE if start else min(size, _FIRST_SAMPLE))
            if sample != other.read(start, len(sample)):
                return False
        return True
    return False


def may_be_copy(path: str, original: str) -> bool:
    """Whether it may be a copy that is being made, ahead of the other's truncation."""
    with contextlib.suppress(OSError), LogFile(path) as file, LogFile(original) as other:
        if not file.is_packed and file.identity.born >= other.identity.born:
            return is_start_of(path, original)
    return False
