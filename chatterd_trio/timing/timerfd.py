"""An awaitable kernel timer: see timerfd_create(2)."""

import errno
import io
import math
import os
import sys
from contextlib import suppress
from typing import Self

import trio

from . import _checks
from ._checks import Duration
from ._syscalls import timerfd_create, timerfd_gettime_ns, timerfd_settime_ns
from .clocks import Clock

_TFD_TIMER_ABSTIME = 1
_TFD_TIMER_CANCEL_ON_SET = 2
_LONGEST = 9e9  # seconds; the kernel's own count of nanoseconds ends soon after


class ClockWasSet(Exception):
    """The wall clock was set under a timer armed with `cancel_on_set`."""


class TimerFd:
    """A kernel timer, at first disarmed. Close it, or use it in a `with` block.

    It runs on the kernel's time, which `MockClock` does not move. Once it is closed,
    using it raises `trio.ClosedResourceError`.
    """

    def __init__(self, clock: Clock = Clock.MONOTONIC) -> None:
        self._clock = clock = Clock(clock)
        if clock is Clock.PROCESS_CPU:
            raise ValueError("a timerfd cannot run on PROCESS_CPU")
        try:
            fd = timerfd_create(clock, flags=os.O_NONBLOCK | os.O_CLOEXEC)
        except PermissionError as error:
            if clock is clock.base:
                raise
            message = f"a timer on {clock.name} needs the CAP_WAKE_ALARM capability"
            raise PermissionError(error.errno, message) from None
        self._file = io.FileIO(fd)

    def arm(self, delay: Duration, *, interval: Duration | None = None) -> None:
        """Expire in `delay` seconds, at once if that is zero or less, and then every `interval`.

        This replaces the previous setting and drops its unread expirations.
        """
        self._set(0, _nanoseconds(_checks.seconds(delay)), interval)

    def arm_at(
        self, deadline: float, *, interval: Duration | None = None, cancel_on_set: bool = False
    ) -> None:
        """Like `arm`, for a `deadline` on this timer's own clock (never on Trio's).

        With `cancel_on_set`, setting the wall clock makes `wait` raise `ClockWasSet`. If this
        method is called again first, it raises instead, with the new setting in force.
        """
        if cancel_on_set and self._clock.base is not Clock.REALTIME:
            raise ValueError(f"cancel_on_set needs a realtime clock, not {self._clock.name}")
        flags = _TFD_TIMER_ABSTIME | (_TFD_TIMER_CANCEL_ON_SET if cancel_on_set else 0)
        self._set(flags, _nanoseconds(deadline), interval)

    def disarm(self) -> None:
        """Stop the timer and drop its unread expirations."""
        self._set(0, 0, None)

    def time_left(self) -> float:
        """Seconds until the next expiration, or 0 if there will be none."""
        return timerfd_gettime_ns(self.fileno())[0] / 1e9

    async def wait(self) -> int:
        """Wait for an expiration, and return how many there were since the last wait or arming.

        A cancelled wait consumes none, and leaves the timer running.
        """
        while True:
            await trio.lowlevel.wait_readable(self.fileno())
            self.fileno()  # it may have been closed since it became readable
            try:
                # Nothing to read: it was rearmed meanwhile, or the wall clock went back.
                if count := self._file.read(8):
                    return int.from_bytes(count, sys.byteorder)
            except OSError as error:
                raise _translated(error) from None

    def fileno(self) -> int:
        """The descriptor, which is readable once the timer has expired."""
        if self._file.closed:
            raise trio.ClosedResourceError("this timer is closed")
        return self._file.fileno()

    def close(self) -> None:
        """Release the descriptor, and fail a waiting task. Closing twice is harmless."""
        if not self._file.closed:
            with suppress(RuntimeError):  # outside Trio, nobody can be waiting
                trio.lowlevel.notify_closing(self._file)
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _set(self, flags: int, initial: int, interval: Duration | None) -> None:
        repeat = 0 if interval is None else _nanoseconds(_checks.positive("interval", interval))
        try:
            timerfd_settime_ns(self.fileno(), flags=flags, initial=initial, interval=repeat)
        except OSError as error:
            raise _translated(error) from None


def _nanoseconds(seconds: float) -> int:
    if math.isnan(seconds):
        raise ValueError("a timer's time must not be NaN")
    # Never 0, which would disarm the timer.
    return max(1, round(min(max(seconds, 0), _LONGEST) * 1e9))


def _translated(error: OSError) -> Exception:
    return ClockWasSet("the wall clock was set") if error.errno == errno.ECANCELED else error
