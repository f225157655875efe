"""Clocks and timers for Trio: precise on the real clock, exact under `MockClock`."""

from ..clock_changes import Suspended, WallStepped
from .backoff import Backoff
from .clocks import Clock, Clocks
from .polling import BudgetExceeded, wait_until
from .precise import is_virtual_time, sleep_until
from .scheduler import Entry, Scheduler
from .skew import watch_skew
from .system import SystemClocks
from .ticker import Tick, Ticker, TicksMissed, ticks
from .timerfd import ClockWasSet, TimerFd

__all__ = [
    "Backoff",
    "BudgetExceeded",
    "Clock",
    "ClockWasSet",
    "Clocks",
    "Entry",
    "Scheduler",
    "Suspended",
    "SystemClocks",
    "Tick",
    "Ticker",
    "TicksMissed",
    "TimerFd",
    "WallStepped",
    "is_virtual_time",
    "sleep_until",
    "ticks",
    "wait_until",
    "watch_skew",
]
