"""Folders that outlast a power loss."""

import contextlib
import os


def make_folder(folder: bytes, *, mode: int = 0o777) -> None:
    """With its parents."""
    if not os.path.isdir(folder):
        make_folder(parent := os.path.dirname(folder))
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, mode)
        sync_folder(parent)


def sync_folder(folder: bytes) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
