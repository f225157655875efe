"""Small aids for when a task wakes and when it yields."""

import itertools
import time
from collections.abc import Awaitable, Callable
from typing import Final

import trio

from ..timing import is_virtual_time

# A full checkpoint costs several times what a message does. So a hot loop yields this often, and
# in between only checks for cancellation.
TURN: Final = 0.001


def turn_clock() -> Callable[[], float]:
    """The quickest clock to time a turn by. Under a MockClock, which stands still, it counts."""
    return itertools.count(0, TURN / 1000).__next__ if is_virtual_time() else time.monotonic


class Wakeup:
    """Wakes one task. `wait` always waits, so the task looks for work first."""

    __slots__ = ("_task",)

    def __init__(self) -> None:
        self._task: trio.lowlevel.Task | None = None

    def wake(self) -> None:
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
