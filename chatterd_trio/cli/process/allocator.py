"""The C library's allocator, set for a process that passes on large buffers and keeps none.

By default it gives each megabyte back to the kernel and then takes it again, a page fault at a
time. That is a third of a tunnel's work, and a fifth of a pipe's on a long path.
"""

import ctypes
from typing import Final

from ... import defaults

# From malloc.h.
_M_TRIM_THRESHOLD: Final = -1
_M_MMAP_THRESHOLD: Final = -3


def keep_buffers() -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # which only glibc has
        mallopt(_M_TRIM_THRESHOLD, defaults.MAX_BUFFER_BYTES)
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
