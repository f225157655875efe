"""An open file, compressed or not. Every failure is an OSError."""

import errno
import importlib
import os
import stat
from typing import IO, Final

from ..identity import FileId

_PACKERS: Final = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_ZEROS: Final = bytes(1 << 20)


def unpacked_name(path: str) -> str | None:
    stem, extension = os.path.splitext(path)
    return stem if extension in _PACKERS else None


class LogFile:
    def __init__(self, path: str) -> None:
        self.fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        self._packed: IO[bytes] | None = None
        if not stat.S_ISREG(self.status().st_mode):
            os.close(self.fd)
            raise OSError(errno.EINVAL, "Not a regular file")
        self.identity = FileId.of(self.fd)
        if packer := _PACKERS.get(os.path.splitext(path)[1]):
            raw = open(self.fd, "rb", closefd=False)  # noqa: SIM115
            self._packed = importlib.import_module(packer).open(raw)
        self._last = 0, b""  # so that a short step back does not unpack it all again

    def __enter__(self) -> "LogFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self.fd)

    @property
    def is_packed(self) -> bool:
        return self._packed is not None

    def status(self) -> os.stat_result:
        return os.fstat(self.fd)

    def current_path(self) -> str | None:
        """Wherever it has been moved to. None if it has been deleted, or there is no /proc."""
        path = os.path.realpath(f"/proc/self/fd/{self.fd}")
        return (
            path if os.path.exists(path) and os.stat(path).st_ino == self.identity.inode else None
        )

    def read(self, offset: int, size: int) -> bytes:
        if self._packed is None:
            return os.pread(self.fd, size, offset)
        start, last = self._last
        known = last[offset - start :] if start <= offset <= start + len(last) else b""
        if len(known) >= size:
            return known[:size]
        try:
            self._packed.seek(offset + len(known))
            data = known + self._packed.read(size - len(known))
        except Exception as error:  # each packer has errors of its own
            raise OSError(errno.EBADMSG, f"it cannot be unpacked: {error}") from error
        self._last = offset, data
        return data

    def skip_zeros(self, offset: int) -> tuple[int, bool]:
        """Returns where they end, and whether anything follows."""
        while True:
            if self._packed is None:
                try:
                    offset = os.lseek(self.fd, offset, os.SEEK_DATA)
                except OSError as error:
                    if error.errno != errno.ENXIO:
                        raise
                    return offset, False
            if (data := self.read(offset, len(_ZEROS))) != _ZEROS:
                rest = len(data.lstrip(b"\0"))
                return offset + len(data) - rest, rest > 0
            offset += len(data)
