"""Periodic ticks that do not drift."""

from typing import Self

import attrs
import trio

from ._checks import Duration
from .cadence import Cadence
from .precise import Sleeper


@attrs.frozen
class Tick:
    """`due` is on Trio's clock; `missed` counts the ticks dropped just before this one."""

    due: float
    missed: int


class TicksMissed(Exception):
    """Raised in place of `tick`, because ticks before it were dropped."""

    def __init__(self, tick: Tick) -> None:
        super().__init__(tick)
        self.tick = tick

    def __str__(self) -> str:
        return f"missed {self.tick.missed} tick(s)"


class Ticker:
    """The endless async iterator that `ticks` returns."""

    def __init__(self, cadence: Cadence, catch_up: float, raise_on_missed: bool) -> None:
        self._cadence = cadence
        self._catch_up = catch_up
        self._raise_on_missed = raise_on_missed
        self._sleeper = Sleeper()

    @property
    def period(self) -> float:
        """Settable by any task: the next tick is due one new period after the last, or at once."""
        return self._cadence.period

    @period.setter
    def period(self, period: Duration) -> None:
        self._cadence.change_period(trio.current_time(), period)
        self._sleeper.wake()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Tick:
        cadence = self._cadence
        while True:  # sleeping first makes a tick that is already due a checkpoint too
            await self._sleeper.sleep(cadence.due)
            if (now := trio.current_time()) >= cadence.due:
                break
        missed = cadence.take(now, self._catch_up)
        tick = Tick(cadence.last, missed)
        if missed and self._raise_on_missed:
            raise TicksMissed(tick)
        return tick


def ticks(
    period: Duration,
    *,
    first: Duration | None = None,
    catch_up: float = 0,
    raise_on_missed: bool = False,
) -> Ticker:
    """Tick every `period` seconds, starting `first` seconds (by default a period) after this call.

    A loop that falls behind gets up to `catch_up` of the ticks it missed, back to back, before the
    current one: 0 coalesces them, and `math.inf` delivers every one. The rest are counted in
    `Tick.missed`, or with `raise_on_missed` raise `TicksMissed`, after which iteration may resume.

    A cancelled wait consumes no tick, and there is nothing to close.
    """
    cadence = Cadence(trio.current_time(), period, first)
    if not catch_up >= 0:
        raise ValueError(f"catch_up must be zero or more, not {catch_up!r}")
    return Ticker(cadence, catch_up, raise_on_missed)
