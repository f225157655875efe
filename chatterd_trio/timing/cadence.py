"""The arithmetic of an anchored schedule, shared by ticks and repeating entries."""

from . import _checks
from ._checks import Duration


class Cadence:
    """Beat n is due at `anchor + n * period`: multiplied, since adding would gather float error.

    `due` is the next beat, and `last` the one before it (at first, the start).
    """

    __slots__ = ("_anchor", "_beat", "due", "last", "period")

    def __init__(self, now: float, period: Duration, first: Duration | None = None) -> None:
        self.period = _checks.positive("period", period)
        self.last = now
        if first is None:
            self.restart(now, beat=1)
        else:
            self.restart(now + _checks.not_negative("first", first))

    def restart(self, anchor: float, *, beat: int = 0) -> None:
        self._anchor = anchor
        self._beat = beat
        self.due = anchor + beat * self.period

    def change_period(self, now: float, period: Duration) -> None:
        """Put the next beat one new period after the last, or now if that has passed."""
        if (seconds := _checks.positive("period", period)) != self.period:
            self.period = seconds
            self.restart(max(self.last + seconds, now))

    def take(self, now: float, backlog: float = 0) -> int:
        """Take a beat that is due, first skipping enough to leave at most `backlog` others due.

        Return the number skipped.
        """
        anchor, period, beat = self._anchor, self.period, self._beat
        missed = 0
        if anchor + (beat + 1) * period <= now:
            # Division can land a hair to either side of a beat, so the product has the last word.
            latest = round((now - anchor) / period)
            latest -= anchor + latest * period > now
            missed = int(max(0, latest - beat - backlog))
            beat += missed
        self._beat = beat + 1
        self.last = anchor + beat * period
        self.due = anchor + (beat + 1) * period
        return missed
