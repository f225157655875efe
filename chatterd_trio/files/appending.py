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

Buffer = bytes | bytearray

_FLAGS: Final = os.O_RDWR | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
_MAX_BUFFERS: Final = 1024  # IOV_MAX


class Extent(NamedTuple):
    """A file, and where it ended."""

    device: int
    inode: int
    size: int


class FileChangedError(Exception):
    """The file of a single stream was moved, cut or written to by somebody else."""


def append(path: bytes, buffers: list[Buffer], *, start_line: bool) -> None:
    """With `start_line`, a last line that lacks its end gets one first. Raises OSError."""
    while True:
        with _opened(path) as (fd, status):
            size = status.st_size
            lacks_end = start_line and size and os.pread(fd, 1, size - 1) != b"\n"
            _write(fd, [b"\n", *buffers] if lacks_end else buffers, size)
            if os.fstat(fd).st_nlink:  # or it was deleted meanwhile, and the lines with it
                return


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
        _make_folder(os.path.dirname(path))
        fd = os.open(path, _FLAGS | os.O_CREAT, 0o666)
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        if not status.st_size:  # it is new, whoever made it, and its name must last as well
            _sync_folder(os.path.dirname(os.path.realpath(path)))
        yield fd, status
    finally:
        os.close(fd)


def _make_folder(folder: bytes) -> None:
    if not os.path.isdir(folder):
        _make_folder(parent := os.path.dirname(folder))
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
        _sync_folder(parent)


def _sync_folder(folder: bytes) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
