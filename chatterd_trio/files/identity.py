"""What tells one file from another. An inode is used again, but not with the same time of birth."""

import ctypes
import os
import struct
from typing import Final, NamedTuple, Self

_libc: Final = ctypes.CDLL(None, use_errno=True)
# From linux/stat.h. Python has no statx before 3.15.
_AT_EMPTY_PATH: Final = 0x1000
_STATX_BTIME: Final = 0x800
_STATX: Final = struct.Struct("=I76xqI164x")  # the mask, and the time of birth


class FileId(NamedTuple):
    """It leaves out the device, whose number may change at a boot."""

    inode: int
    born: int  # in nanoseconds, or 0 where the file system does not say

    @classmethod
    def of(cls, fd: int) -> Self:
        answer = ctypes.create_string_buffer(_STATX.size)
        _libc.statx(fd, b"", _AT_EMPTY_PATH, _STATX_BTIME, answer)  # a failure leaves the mask 0
        mask, seconds, nanoseconds = _STATX.unpack(answer.raw)
        return cls(os.fstat(fd).st_ino, seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else 0)
