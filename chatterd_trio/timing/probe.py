"""Measuring this machine's clocks and waits. All results are in seconds."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence

import trio

from .cadence import Cadence
from .clocks import Clock
from .ticker import ticks
from .timerfd import TimerFd

WAIT = 0.001  # the length of each measured wait


def read_cost(clock: Clock) -> float:
    """What one reading costs from Python: the best of a few batches, to leave out preemption."""
    clock_id, reads, best = int(clock.base), 1000, math.inf
    for _ in range(5):
        start = time.monotonic()
        for _ in range(reads):
            time.clock_gettime(clock_id)
        best = min(best, time.monotonic() - start)
    return best / reads


def percentile(ordered: Sequence[float], percent: int) -> float:
    """The nearest-rank percentile of sorted samples."""
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


async def _nanosleep(samples: int) -> list[float]:
    await trio.lowlevel.checkpoint()
    lateness = []
    for _ in range(samples):
        due = time.monotonic() + WAIT
        time.sleep(WAIT)  # noqa: ASYNC251 - the blocking call is what is being measured
        lateness.append(time.monotonic() - due)
    return lateness


async def _timerfd(samples: int) -> list[float]:
    lateness = []
    with TimerFd() as timer:
        for _ in range(samples):
            due = time.monotonic() + WAIT
            timer.arm(WAIT)
            await timer.wait()
            lateness.append(time.monotonic() - due)
    return lateness


async def _trio_sleep(samples: int) -> list[float]:
    # On the same schedule as ticks, so that the two differ only in how they wait.
    cadence = Cadence(trio.current_time(), WAIT)
    lateness = []
    for _ in range(samples):
        await trio.sleep_until(cadence.due)
        now = trio.current_time()
        lateness.append(now - cadence.due)
        cadence.take(now)
    return lateness


async def _ticks(samples: int) -> list[float]:
    ticker = ticks(WAIT)
    lateness = []
    for _ in range(samples):
        tick = await anext(ticker)
        # From the tick that was waited for, or coalescing would hide every long stall.
        lateness.append(trio.current_time() - tick.due + tick.missed * WAIT)
    return lateness


# Each takes a number of samples, and returns how late each of that many waits ended.
WAITS: dict[str, Callable[[int], Awaitable[list[float]]]] = {
    "nanosleep": _nanosleep,
    "timerfd": _timerfd,
    "trio_sleep": _trio_sleep,
    "ticks": _ticks,
}
