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

Checkpoint = Callable[[], Awaitable[None]]


class Turn:
    """A hot call awaits `checkpoint()` first. In the end it calls `expire` if the turn is over."""

    __slots__ = ("_check_cancelled", "_yield", "checkpoint", "clock", "ends")

    def __init__(self, check_cancelled: Checkpoint, checkpoint: Checkpoint) -> None:
        self.checkpoint = self._check_cancelled = check_cancelled
        self._yield = checkpoint
        # The quickest clock there is. A MockClock stands still, so there it counts.
        is_virtual = is_virtual_time()
        self.clock = itertools.count(0, TURN / 1000).__next__ if is_virtual else time.monotonic
        self.ends = self.clock() + TURN

    def expire(self) -> None:
        self.checkpoint = self._let_others_run

    def renew(self) -> None:
        """Other tasks have run."""
        self.checkpoint, self.ends = self._check_cancelled, self.clock() + TURN

    async def _let_others_run(self) -> None:
        await self._yield()
        self.renew()


class Wakeup:
    """Wakes one task. `wait` always waits, so the task looks for work first."""

    __slots__ = ("_task",)

    def __init__(self) -> None:
        self._task: trio.lowlevel.Task | None = None

    @property
    def is_awaited(self) -> bool:
        return self._task is not None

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
