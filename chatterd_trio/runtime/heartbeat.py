"""The schedule on which connections beat."""

from typing import Final

import trio

from ..timing import Entry, Scheduler
from .outlet import Outlet

# With more connections than this, first beats are moved forward onto a grid, so that one wake-up
# serves many. Each connection still beats exactly once a period.
_CROWD: Final = 64
_SLOTS: Final = 16


class _Group:
    """Connections that beat together."""

    __slots__ = ("entry", "key", "outlets", "period")

    def __init__(self, schedule: "Scheduler[_Group]", key: object, period: float, first: float):
        self.key = key
        self.period = period
        self.outlets: dict[Outlet, None] = {}
        self.entry: Entry[_Group] = schedule.every(period, self, first=first)


class Heartbeat:
    """Each group has its own anchored schedule, on which missed beats become one."""

    def __init__(self) -> None:
        self._schedule: Scheduler[_Group] = Scheduler()
        self._groups: dict[object, _Group] = {}
        self._group_of: dict[Outlet, _Group] = {}
        self.missed = 0
        self.lag = self.max_lag = 0.0

    def set_period(self, outlet: Outlet, period: float | None) -> None:
        """None stops its beats."""
        outlet.note_period(period)
        if group := self._group_of.get(outlet):
            del self._group_of[outlet], group.outlets[outlet]
            if not group.outlets:
                self._groups.pop(group.key).entry.cancel()
        if period is not None:
            self._group_of[outlet] = group = self._group_for(outlet, period)
            group.outlets[outlet] = None

    def _group_for(self, outlet: Outlet, period: float) -> _Group:
        key: object = outlet
        early = 0.0
        if len(self._group_of) > _CROWD:
            slot, early = divmod(trio.current_time(), period / _SLOTS)
            key = period, slot % _SLOTS
        if key not in self._groups:
            self._groups[key] = _Group(self._schedule, key, period, period - early)
        return self._groups[key]

    async def next_beats(self) -> list[Outlet]:
        """Wait for a beat, and return the connections that are due."""
        beat = await anext(self._schedule)
        group = beat.value
        # `due` is that of the last beat to fall due, and a stall began before those it missed.
        self.lag = trio.current_time() - beat.due + beat.missed * group.period
        self.max_lag = max(self.lag, self.max_lag)
        self.missed += beat.missed * len(group.outlets)
        return list(group.outlets)
