"""Many deadlines in one queue, behind one timer.

Invariants:

- The heap holds `(due, arrival, entry)` items, with `due` on Trio's clock. Arrival numbers are
  unique, so equals leave first in, first out, and entries are never compared.
- An item is live while it is its entry's `_item`. Cancelling or moving an entry only abandons the
  item, which is dropped when it surfaces, or when abandoned items outnumber live ones.
- Each pending alarm's civil time is in `_alarms`, and its `due` is that time less `_wall_lead`.
  When the wall clock steps, the lead changes and the alarms are queued anew.
"""

from __future__ import annotations

import itertools
from datetime import datetime, timedelta
from heapq import heapify, heappop, heappush, heapreplace
from math import inf
from typing import Generic, Self, TypeVar

import trio

from . import _checks
from ._checks import Duration
from .cadence import Cadence
from .clocks import Clock, Clocks, read_together
from .precise import Sleeper, is_virtual_time, sleep_until
from .system import SystemClocks

T = TypeVar("T")

_BURST = 64  # entries handed out before other tasks get a turn
_SMALLEST_STEP = 1e-3  # seconds; a smaller change in the wall clock's lead is noise


class Entry(Generic[T]):
    """A value's place in a `Scheduler`.

    `due` is on Trio's clock. When the entry comes out, it is the time of that firing, and `missed`
    counts the firings of a repeating entry that were merged into it. A repeating entry comes out
    as an equal object for each firing, whose `due` and `missed` never change.
    """

    __slots__ = ("_cadence", "_item", "_scheduler", "due", "missed", "value")

    def __init__(self, scheduler: Scheduler[T], value: T, cadence: Cadence | None = None) -> None:
        self.value = value
        self.due = inf
        self.missed = 0
        self._scheduler = scheduler
        self._cadence = cadence
        self._item: tuple[float, int, Entry[T]] | None = None

    def __repr__(self) -> str:
        return f"<Entry {self.value!r} due={self.due} next_due={self.next_due}>"

    @property
    def next_due(self) -> float | None:
        """When it will fire next, on Trio's clock, or None if it is no longer pending."""
        return None if self._item is None else self._item[0]

    @property
    def period(self) -> float | None:
        """None unless it repeats. If set, it next fires a new period after it last did, or now."""
        return None if self._cadence is None else self._cadence.period

    @period.setter
    def period(self, period: Duration) -> None:
        if self._cadence is None:
            raise ValueError("only a repeating entry has a period")
        self._cadence.change_period(trio.current_time(), period)
        if self.next_due not in (None, self._cadence.due):
            self._scheduler._place(self, self._cadence.due)

    def reschedule(self, delay: Duration) -> None:
        """Fire in `delay` seconds, even if fired or cancelled. Repeats go on from there."""
        due = trio.current_time() + _checks.not_negative("delay", delay)
        if self._cadence is not None:
            self._cadence.restart(due)
        self._scheduler._place(self, due)

    def reschedule_at(self, when: datetime) -> None:
        """Fire at the civil time `when`, even if fired or cancelled."""
        if self._cadence is not None:
            raise ValueError("a repeating entry cannot become an alarm")
        self._scheduler._place_alarm(self, self._scheduler._civil_time(when))

    def cancel(self) -> None:
        """Never fire again. This does nothing to an entry that is no longer pending."""
        self._scheduler._remove(self)


class _Firing(Entry[T]):
    """One firing of a repeating entry. It keeps its own values, and else stands for that entry."""

    __slots__ = ("_entry",)

    def __init__(self, entry: Entry[T]) -> None:
        self.value = entry.value
        self.due = entry.due
        self.missed = entry.missed
        self._entry = entry

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Entry):
            return NotImplemented
        return self._entry is (other._entry if isinstance(other, _Firing) else other)

    def __hash__(self) -> int:
        return hash(self._entry)

    @property
    def next_due(self) -> float | None:
        return self._entry.next_due

    @property
    def period(self) -> float | None:
        return self._entry.period

    @period.setter
    def period(self, period: Duration) -> None:
        self._entry.period = period

    def reschedule(self, delay: Duration) -> None:
        self._entry.reschedule(delay)

    def reschedule_at(self, when: datetime) -> None:
        self._entry.reschedule_at(when)

    def cancel(self) -> None:
        self._entry.cancel()


class Scheduler(Generic[T]):
    """A queue whose entries come out of `async for`, in order, as they fall due.

    Create it inside Trio. It has no task of its own and nothing to close. One task at a time may
    wait on it, and waits for more when it is empty; a cancelled wait consumes no entry.
    """

    def __init__(self, *, clocks: Clocks | None = None) -> None:
        self._clocks = SystemClocks() if clocks is None else clocks
        self._wall_is_unrelated = clocks is None and is_virtual_time()
        self._now = trio.lowlevel.current_clock().current_time  # callable from any thread
        self._token = trio.lowlevel.current_trio_token()
        self._heap: list[tuple[float, int, Entry[T]]] = []
        self._arrivals = itertools.count()
        self._live = 0
        self._alarms: dict[Entry[T], float] = {}
        self._wall_lead = inf
        self._sleeper = Sleeper()
        self._streak = 0

    def soon(self, value: T) -> Entry[T]:
        """Add an entry that is due now."""
        return self.after(0, value)

    def after(self, delay: Duration, value: T) -> Entry[T]:
        """Add an entry that is due in `delay` seconds, whatever the wall clock does."""
        return self._place(Entry(self, value), self._now() + _checks.not_negative("delay", delay))

    def at(self, when: datetime, value: T) -> Entry[T]:
        """Add an alarm, due once the wall clock has reached the aware datetime `when`."""
        return self._place_alarm(Entry(self, value), self._civil_time(when))

    def every(self, period: Duration, value: T, *, first: Duration | None = None) -> Entry[T]:
        """Add an entry due in `first` seconds (by default a period), and every `period` after."""
        cadence = Cadence(self._now(), period, first)
        return self._place(Entry(self, value, cadence), cadence.due)

    def submit_threadsafe(self, when: Duration | datetime, value: T) -> None:
        """Like `after` or `at`, from any thread and without blocking.

        Raises `trio.RunFinishedError` if Trio has stopped.
        """
        # Checked on this side, because an exception on the other would bring Trio down.
        entry = Entry(self, value)
        if isinstance(when, int | float | timedelta):
            due = self._now() + _checks.not_negative("delay", when)
            self._token.run_sync_soon(self._place, entry, due)
        else:
            self._token.run_sync_soon(self._place_alarm, entry, self._civil_time(when))

    def pending(self) -> list[Entry[T]]:
        """The pending entries, next first."""
        self._follow_wall_clock()
        return [item[2] for item in sorted(self._live_items())]

    def __len__(self) -> int:
        return self._live

    def pop_due(self) -> Entry[T] | None:
        """Take the first entry if it is due. This is not a checkpoint."""
        if self._alarms:
            self._follow_wall_clock()
        heap = self._heap
        while heap and heap[0][2]._item is not heap[0]:
            heappop(heap)
        if not heap or heap[0][0] > (now := self._now()):
            return None
        entry = heap[0][2]
        if (cadence := entry._cadence) is None:
            heappop(heap)
            self._remove(entry)
            return entry
        entry.missed = cadence.take(now)
        entry.due = cadence.last
        entry._item = (cadence.due, next(self._arrivals), entry)
        heapreplace(heap, entry._item)
        return _Firing(entry)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Entry[T]:
        # A task switch costs as much as dozens of entries, so a burst shares one.
        self._streak += 1
        if self._streak % _BURST:
            await trio.lowlevel.checkpoint_if_cancelled()
        else:
            await trio.lowlevel.checkpoint()
        while (entry := self.pop_due()) is None:
            wait = self._clocks.wait_for_step if self._alarms else sleep_until
            await self._sleeper.sleep(self._heap[0][0] if self._heap else inf, wait)
            self._streak = 0
        return entry

    def _place(self, entry: Entry[T], due: float) -> Entry[T]:
        self._remove(entry)
        entry.due = due
        entry._item = (due, next(self._arrivals), entry)
        heappush(self._heap, entry._item)
        self._live += 1
        if self._heap[0] is entry._item:
            self._sleeper.wake()
        return entry

    def _remove(self, entry: Entry[T]) -> None:
        if entry._item is not None:
            entry._item = None
            self._live -= 1
            self._alarms.pop(entry, None)
            if len(self._heap) > 2 * self._live:
                self._compact()

    def _live_items(self) -> list[tuple[float, int, Entry[T]]]:
        return [item for item in self._heap if item[2]._item is item]

    def _compact(self) -> None:
        self._heap = self._live_items()
        heapify(self._heap)

    def _civil_time(self, when: datetime) -> float:
        civil_time = _checks.timestamp(when)
        if self._wall_is_unrelated:  # autojump would spin until the real time came
            raise RuntimeError("alarms on virtual time need Scheduler(clocks=FakeClocks())")
        return civil_time

    def _place_alarm(self, entry: Entry[T], civil_time: float) -> Entry[T]:
        self._follow_wall_clock()
        self._place(entry, self._on_trio_clock(civil_time))
        if not self._alarms:
            self._sleeper.wake()  # to start listening for steps
        self._alarms[entry] = civil_time
        return entry

    def _on_trio_clock(self, civil_time: float) -> float:
        # A datetime counts microseconds; further digits are float error, and would break ties.
        return round(civil_time - self._wall_lead, 6)

    def _follow_wall_clock(self) -> None:
        glance = self._clocks.read(Clock.REALTIME) - self._now()
        if abs(glance - self._wall_lead) < _SMALLEST_STEP:
            return
        wall, _, _, now = read_together(self._clocks)
        if abs(wall - now - self._wall_lead) < _SMALLEST_STEP:
            return  # the glance was preempted
        self._wall_lead = wall - now
        for entry, civil_time in self._alarms.items():
            assert entry._item is not None
            entry.due = self._on_trio_clock(civil_time)
            entry._item = (entry.due, entry._item[1], entry)
            self._heap.append(entry._item)
        self._compact()
        self._sleeper.wake()
