"""The `os.timerfd_*` calls of Python 3.13, taken from libc on earlier versions."""

import os
import sys

__all__ = ["timerfd_create", "timerfd_gettime_ns", "timerfd_settime_ns"]

if sys.version_info >= (3, 13):
    from os import timerfd_create, timerfd_gettime_ns, timerfd_settime_ns
else:
    import ctypes

    _libc = ctypes.CDLL(None, use_errno=True)
    _Itimerspec = ctypes.c_long * 4  # the interval, then the value, each as seconds and nanoseconds
    _BILLION = 10**9

    def _checked(result: int) -> int:
        if result < 0:
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code))
        return result

    def _value_and_interval(spec: ctypes.Array[ctypes.c_long]) -> tuple[int, int]:
        return spec[2] * _BILLION + spec[3], spec[0] * _BILLION + spec[1]

    def timerfd_create(clockid: int, /, *, flags: int = 0) -> int:
        return _checked(_libc.timerfd_create(clockid, flags | os.O_CLOEXEC))

    def timerfd_settime_ns(
        fd: int, /, *, flags: int = 0, initial: int = 0, interval: int = 0
    ) -> tuple[int, int]:
        new = _Itimerspec(*divmod(interval, _BILLION), *divmod(initial, _BILLION))
        _checked(_libc.timerfd_settime(fd, flags, new, old := _Itimerspec()))
        return _value_and_interval(old)

    def timerfd_gettime_ns(fd: int, /) -> tuple[int, int]:
        _checked(_libc.timerfd_gettime(fd, current := _Itimerspec()))
        return _value_and_interval(current)
