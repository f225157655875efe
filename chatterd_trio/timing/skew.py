"""Noticing wall clock steps and suspends.

Boottime gains on the monotonic clock only in a suspend, and the wall clock gains on boottime only
when it is set, so the two gaps tell the two events apart.
"""

from collections.abc import AsyncIterator

import trio

from ..clock_changes import Suspended, WallStepped
from . import _checks
from ._checks import Duration
from .clocks import Clocks, read_together
from .system import STEP_POLL, SystemClocks


class _SkewWatcher(AsyncIterator[WallStepped | Suspended]):
    def __init__(self, clocks: Clocks, threshold: float) -> None:
        self._clocks = clocks
        self._threshold = threshold
        self._gaps = self._read_gaps()
        self._changes: list[WallStepped | Suspended] = []

    async def __anext__(self) -> WallStepped | Suspended:
        await trio.lowlevel.checkpoint()
        self._compare()
        while not self._changes:
            await self._clocks.wait_for_step(trio.current_time() + STEP_POLL)
            self._compare()
        return self._changes.pop(0)

    def _read_gaps(self) -> tuple[float, float]:
        wall, boottime, monotonic, _ = read_together(self._clocks)
        return boottime - monotonic, wall - boottime

    def _compare(self) -> None:
        # Always against the previous look, so that slow drift never adds up to a step.
        before, self._gaps = self._gaps, self._read_gaps()
        slept, stepped = (round(new - old, 6) for old, new in zip(before, self._gaps, strict=True))
        if slept >= self._threshold:
            self._changes.append(Suspended(slept))
        if abs(stepped) >= self._threshold:
            self._changes.append(WallStepped(stepped))


def watch_skew(
    *, clocks: Clocks | None = None, threshold: Duration = 0.25
) -> AsyncIterator[WallStepped | Suspended]:
    """Report each step and suspend of at least `threshold` seconds, from this call on.

    Steps that come between two looks are reported as their sum, and so are suspends.
    A cancelled wait loses no report, and there is nothing to close.
    """
    threshold = _checks.positive("threshold", threshold)
    return _SkewWatcher(SystemClocks() if clocks is None else clocks, threshold)
