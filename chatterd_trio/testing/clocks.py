"""Clocks that a test can step and suspend."""

import math
from datetime import UTC, datetime

import trio

from chatterd_trio.timing import Clock, _checks


class FakeClocks:
    """`Clocks` that follow Trio's clock, which is meant to be a `MockClock`.

    The wall clock shows `start` when Trio's clock shows zero. No CPU time ever passes.
    """

    def __init__(self, *, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        self._leads = {
            Clock.MONOTONIC: 0.0,
            Clock.BOOTTIME: 0.0,
            Clock.REALTIME: _checks.timestamp(start),
        }
        self._watchers = trio.lowlevel.ParkingLot()

    def read(self, clock: Clock) -> float:
        """That clock's time."""
        return 0.0 if clock is Clock.PROCESS_CPU else trio.current_time() + self._leads[clock.base]

    def resolution(self, clock: Clock) -> float:
        """That clock's smallest step."""
        return 1e-9

    async def wait_for_step(self, deadline: float) -> None:
        """Wait until the wall clock may have been set."""
        with trio.move_on_at(deadline):
            await self._watchers.park()

    def now(self) -> datetime:
        """The wall clock's time, in UTC."""
        return datetime.fromtimestamp(self.read(Clock.REALTIME), UTC)

    def step_wall(self, seconds: float) -> None:
        """Set the wall clock forward, or back if `seconds` is negative, and wake its watchers."""
        if not math.isfinite(seconds):
            raise ValueError(f"seconds must be finite, not {seconds!r}")
        self._leads[Clock.REALTIME] += seconds
        self._watchers.unpark_all()

    def suspend(self, seconds: float) -> None:
        """Come back from a sleep that boottime and the wall clock counted, and Trio's did not."""
        self.step_wall(_checks.not_negative("seconds", seconds))
        self._leads[Clock.BOOTTIME] += seconds
