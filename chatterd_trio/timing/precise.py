"""The one precise wait.

Trio sleeps in epoll, which counts whole milliseconds, so `trio.sleep_until` wakes up to one late.
Here a cancel scope still decides when the time has come, and a timerfd only makes the loop look
at the right moment. So a timer that is early, late or unavailable costs precision and nothing
else. Each wait owns its descriptor, which leaves the iterators built on it nothing to close.
"""

import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from .clocks import Clock
from .timerfd import ClockWasSet, TimerFd


def is_virtual_time() -> bool:
    """Whether Trio's clock runs at another rate than real time, as a `MockClock` does."""
    clock = trio.lowlevel.current_clock()
    span = 1e6  # so long that a stall between the two readings is lost in it
    real_span = clock.deadline_to_sleep_time(clock.current_time() + span)
    return not math.isclose(real_span, span, rel_tol=0.01)


async def sleep_until(deadline: float, *, wake_on_step: bool = False) -> None:
    """Like `trio.sleep_until`, but punctual. Cancellation leaves nothing behind.

    With `wake_on_step`, return early if the kernel reports that the wall clock was set.
    """
    real_delay = trio.lowlevel.current_clock().deadline_to_sleep_time
    with trio.CancelScope(deadline=deadline), suppress(ClockWasSet):
        if real_delay(deadline) > 0 and not is_virtual_time():
            clock = Clock.REALTIME if wake_on_step else Clock.MONOTONIC
            # Heartbeats must go on when the process is out of descriptors.
            with suppress(OSError), TimerFd(clock) as timer:
                if wake_on_step:  # which the kernel offers only to absolute timers
                    timer.arm_at(real_delay(deadline) + time.time(), cancel_on_set=True)
                else:
                    timer.arm(real_delay(deadline))
                while True:
                    await timer.wait()
                    if trio.current_time() >= deadline:
                        return
        await trio.sleep_forever()


class Sleeper:
    """Where one task sleeps until a deadline that other tasks may move."""

    def __init__(self) -> None:
        self._scope: trio.CancelScope | None = None

    async def sleep(
        self, deadline: float, wait: Callable[[float], Awaitable[None]] = sleep_until
    ) -> None:
        """Run `wait(deadline)` until it ends or `wake` is called."""
        if self._scope is not None:
            raise trio.BusyResourceError("another task is already waiting here")
        try:
            with trio.CancelScope() as self._scope:
                await wait(deadline)
        finally:
            self._scope = None

    def wake(self) -> None:
        if self._scope is not None:
            self._scope.cancel()
