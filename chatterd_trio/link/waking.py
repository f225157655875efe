"""Two small scheduling aids for paths on which a task switch is the main cost."""

from typing import Final

import trio

_PACE_CALLS: Final = 1024
_PACE_SECONDS: Final = 0.001


class Wakeup:
    """Wakes one task. It has no memory: the task looks for work first, and waits only if none."""

    __slots__ = ("_task",)

    def __init__(self) -> None:
        self._task: trio.lowlevel.Task | None = None

    def set(self) -> None:
        if self._task is not None:
            trio.lowlevel.reschedule(self._task)
            self._task = None

    async def wait(self) -> None:
        if self._task is not None:
            raise trio.BusyResourceError("another task is already waiting here")
        self._task = trio.lowlevel.current_task()
        await trio.lowlevel.wait_task_rescheduled(self._abort)

    def _abort(self, _: object) -> trio.lowlevel.Abort:
        self._task = None
        return trio.lowlevel.Abort.SUCCEEDED


class Pacer:
    """A checkpoint for hot loops: always cancellable, but it yields about once a millisecond.

    A full checkpoint costs several times what a message does. Calls are counted as well as time,
    because a MockClock stands still.
    """

    __slots__ = ("_calls_left", "_yield_at")

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Other tasks have just had their turn."""
        self._calls_left = _PACE_CALLS
        self._yield_at = trio.current_time() + _PACE_SECONDS

    async def checkpoint(self) -> None:
        self._calls_left -= 1
        if self._calls_left and trio.current_time() < self._yield_at:
            await trio.lowlevel.checkpoint_if_cancelled()
        else:
            await trio.lowlevel.checkpoint()
            self.restart()
