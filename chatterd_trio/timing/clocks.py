"""The kernel's clocks, and the interface through which they can be replaced."""

import enum
from typing import Protocol

import trio


class Clock(enum.IntEnum):
    """A Linux clock; the value is its `clockid_t`."""

    REALTIME = 0  # civil time, which can be set
    MONOTONIC = 1  # never steps, and stops in suspend
    PROCESS_CPU = 2
    BOOTTIME = 7  # never steps, and counts suspend
    REALTIME_ALARM = 8
    BOOTTIME_ALARM = 9

    @property
    def base(self) -> "Clock":
        """The clock whose time this one shows: `_ALARM` only lets a timer end a suspend."""
        return _BASES.get(self, self)


_BASES = {Clock.REALTIME_ALARM: Clock.REALTIME, Clock.BOOTTIME_ALARM: Clock.BOOTTIME}


class Clocks(Protocol):
    """A source of time: `SystemClocks`, or `chatterd_trio.testing.FakeClocks`."""

    def read(self, clock: Clock) -> float:
        """The clock's time in seconds."""

    def resolution(self, clock: Clock) -> float:
        """The clock's smallest step in seconds."""

    async def wait_for_step(self, deadline: float) -> None:
        """Wait until the wall clock is set, or at most until `deadline` on Trio's clock.

        The end of a suspend counts as setting the clock. An early return proves nothing:
        read the clocks to learn what happened.
        """


def read_together(clocks: Clocks) -> tuple[float, float, float, float]:
    """Wall time, boottime, monotonic time and Trio's time, as of one instant.

    Being preempted or suspended between two reads would look like a step. Boottime counts both,
    so it is read on either side, and a slow attempt is thrown away.
    """
    allowed = 50e-6
    while True:
        boottime = clocks.read(Clock.BOOTTIME)
        wall, monotonic = clocks.read(Clock.REALTIME), clocks.read(Clock.MONOTONIC)
        now = trio.current_time()
        if clocks.read(Clock.BOOTTIME) - boottime <= allowed:
            return wall, boottime, monotonic, now
        allowed *= 2  # or clocks that are always slow to read, as under strace, would spin us
