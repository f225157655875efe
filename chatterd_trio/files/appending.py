"""One durable write to a file. All of this blocks, so it runs in a thread.

The file is opened for each write. That costs little beside the sync, and so a file that was
renamed, deleted or truncated needs no noticing: the next write simply goes to the path.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import Final, NamedTuple

from ..store.appends import Intent, Part, digest_before
from ..store.folders import make_folder, sync_folder

Buffer = bytes | bytearray

_FLAGS: Final = os.O_RDWR | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
_MAX_BUFFERS: Final = 1024  # IOV_MAX


class Extent(NamedTuple):
    """A file, and where it ended."""

    device: int
    inode: int
    size: int


class Rendered(NamedTuple):
    """The bytes for a batch, with its place in its series, or for the end of a line."""

    buffers: list[Buffer]
    seen: str = ""
    number: int = 0
    messages: int = 0


class FileChangedError(Exception):
    """The file of a single stream was moved, cut or written to by somebody else."""


def plan(path: bytes, parts: list[Rendered], start_line: bool) -> tuple[Intent, Extent]:
    """What `append` will do if the file stays as it is. Raises OSError."""
    with _opened(path) as (fd, status):
        if start_line and _lacks_end(fd, status.st_size):
            parts = [Rendered([b"\n"]), *parts]
        before = digest_before(fd, status.st_size)
    where = os.fsdecode(os.path.realpath(path)), status.st_ino, status.st_size, before
    described = [Part.of(each.seen, each.number, each.messages, each.buffers) for each in parts]
    return Intent(*where, described), _extent(status)


def append(path: bytes, buffers: list[Buffer], start_line: bool, planned: Extent | None) -> bool:
    """With `start_line`, a last line that lacks its end gets one first. Raises OSError.

    Returns False if the file is not as `planned`, or was deleted with the lines in it.
    """
    with _opened(path) as (fd, status):
        if planned not in (None, _extent(status)):
            return False
        lacks_end = start_line and _lacks_end(fd, status.st_size)
        _write(fd, [b"\n", *buffers] if lacks_end else buffers, status.st_size)
        return os.fstat(fd).st_nlink > 0


def _lacks_end(fd: int, size: int) -> bool:
    return size > 0 and os.pread(fd, 1, size - 1) != b"\n"


def extend(path: bytes, buffers: list[Buffer], so_far: Extent | None) -> Extent:
    """For a file that is to hold one stream and no more. With no `so_far`, it is emptied first."""
    with _opened(path, create=so_far is None) as (fd, status):
        if so_far is None:
            os.ftruncate(fd, 0)
        elif _extent(status) != so_far:
            raise FileChangedError(f"{os.fsdecode(path)} was changed while it was being written")
        _write(fd, buffers, so_far.size if so_far else 0)
        return _extent(os.fstat(fd))


def _extent(status: os.stat_result) -> Extent:
    return Extent(status.st_dev, status.st_ino, status.st_size)


def _write(fd: int, buffers: list[Buffer], size: int) -> None:
    """All or nothing, so that a full disk tears no line."""
    rest = [memoryview(buffer) for buffer in reversed(buffers) if buffer]
    try:
        while rest:
            written = os.writev(fd, rest[: -_MAX_BUFFERS - 1 : -1])
            while rest and written >= len(rest[-1]):
                written -= len(rest.pop())
            if written:
                rest[-1] = rest[-1][written:]
        os.fdatasync(fd)
    except OSError:
        with contextlib.suppress(OSError):
            if os.fstat(fd).st_size > size:
                os.ftruncate(fd, size)
        raise


@contextlib.contextmanager
def _opened(path: bytes, *, create: bool = True) -> Iterator[tuple[int, os.stat_result]]:
    try:
        fd = os.open(path, _FLAGS)
    except FileNotFoundError:
        if not create:
            raise FileChangedError(f"{os.fsdecode(path)} went while it was being written") from None
        make_folder(os.path.dirname(path))
        fd = os.open(path, _FLAGS | os.O_CREAT, 0o666)
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        if not status.st_size:  # it is new, whoever made it, and its name must last as well
            sync_folder(os.path.dirname(os.path.realpath(path)))
        yield fd, status
    finally:
        os.close(fd)
