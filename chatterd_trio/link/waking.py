"""Small aids for when a task wakes and when it yields."""

from collections.abc import Awaitable
from typing import Final

import trio

_PACE_CALLS: Final = 1024
_PACE_SECONDS: Final = 0.001
_MAX_SECOND_LOOK: Final = 0.25


def second_look(deadline: float, now: float) -> float | None:
    """A later deadline for a peer, if we have woken late for this one.

    After a stall of our own, such as SIGSTOP, what would have saved the peer may be waiting unread.
    """
    late = now - deadline
    return now + min(late, _MAX_SECOND_LOOK) if late > 1e-6 else None


class Wakeup:
    """Wakes one task. `wait` always waits: the task looks for work, or at `is_set`, first."""

    __slots__ = ("_task", "is_set")

    def __init__(self) -> None:
        self._task: trio.lowlevel.Task | None = None
        self.is_set = False  # for the task to reset

    def set(self) -> None:
        self.is_set = True
        if self._task is not None:
            self.nudge()

    def nudge(self) -> None:
        """Wake the task, and leave `is_set` as it is."""
        if self._task is not None:
            trio.lowlevel.reschedule(self._task)
            self._task = None

    def wait(self) -> Awaitable[object]:
        if self._task is not None:
            raise trio.BusyResourceError("another task is already waiting here")
        self._task = trio.lowlevel.current_task()
        return trio.lowlevel.wait_task_rescheduled(self._abort)  # noqa: ASYNC105

    def _abort(self, _: object) -> trio.lowlevel.Abort:
        self._task = None
        return trio.lowlevel.Abort.SUCCEEDED


class Pacer:
    """Tells a hot loop when to yield: about once a millisecond.

    A full checkpoint costs several times what a message does, so in between such a loop only checks
    for cancellation. Calls are counted as well as time, because a MockClock stands still.
    """

    __slots__ = ("_calls_left", "_now", "_yield_at")

    def __init__(self) -> None:
        self._now = trio.lowlevel.current_clock().current_time
        self.restart()

    def restart(self) -> None:
        """Other tasks have just had their turn."""
        self._calls_left = _PACE_CALLS
        self._yield_at = self._now() + _PACE_SECONDS

    def checkpoint(self) -> Awaitable[None]:
        self._calls_left -= 1
        if self._calls_left and self._now() < self._yield_at:
            return trio.lowlevel.checkpoint_if_cancelled()  # noqa: ASYNC105
        return self._yield()

    async def _yield(self) -> None:
        try:
            await trio.lowlevel.checkpoint()
        finally:
            self.restart()
