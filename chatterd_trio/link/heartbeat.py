"""The task that makes connections beat."""

from typing import TYPE_CHECKING, Final

import trio

from ..timing import Entry, Scheduler

if TYPE_CHECKING:
    from .session import Session

# With more connections than this, first beats are moved forward onto a grid, so that one wake-up
# serves many. Each connection still beats exactly once a period.
_CROWD: Final = 64
_SLOTS: Final = 16


class Heartbeat:
    """Each connection has its own anchored schedule, on which missed beats become one."""

    def __init__(self) -> None:
        self._schedule: Scheduler[Session] = Scheduler()
        self.missed = 0
        self.lag = self.max_lag = 0.0

    def add(self, session: "Session", period: float) -> "Entry[Session]":
        early = trio.current_time() % (period / _SLOTS) if len(self._schedule) > _CROWD else 0.0
        return self._schedule.every(period, session, first=period - early)

    async def run(self) -> None:
        async for first in self._schedule:
            # `due` is that of the last beat to fall due, and a stall began before those it missed.
            self.lag = trio.current_time() - first.due + first.missed * (first.period or 0)
            self.max_lag = max(self.lag, self.max_lag)
            beat: Entry[Session] | None = first
            while beat is not None:
                self.missed += beat.missed
                beat.value.beat(beat.due)
                beat = self._schedule.pop_due()
