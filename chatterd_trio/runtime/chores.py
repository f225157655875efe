"""The task that does what a hot loop has put off, and what falls due."""

import math
from collections.abc import Callable

import trio

from .waking import Wakeup


class Chores:
    def __init__(self, do: Callable[[], None]) -> None:
        self._do = do
        self._wakeup = Wakeup()
        self._alarm = trio.CancelScope()
        self._is_due = False
        self.alarm_at = math.inf

    def soon(self) -> None:
        """When the running task next waits."""
        if not self._is_due:
            self._is_due = True
            self._wakeup.wake()

    def set_alarm(self, at: float) -> None:
        self._alarm.deadline = self.alarm_at = at

    async def run(self) -> None:
        while True:
            with trio.move_on_at(self.alarm_at) as self._alarm:
                while True:
                    if not self._is_due:
                        await self._wakeup.wait()
                    self._is_due = False
                    self._do()
            self.alarm_at = math.inf
            self._do()
