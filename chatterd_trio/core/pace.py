"""How fast a link really moves bytes, and what its path can hold."""

import math
from typing import Final

from .terms import Terms

_MIN_PERIOD: Final = 0.05
# A window that is the limit must be able to prove it, so allow this many times what got through.
_HEADROOM: Final = 3


class Pace:
    """`recent` is the bytes of about one round trip, or of 50 ms if that is longer."""

    __slots__ = ("_before", "_current", "_since", "recent", "window")

    def __init__(self, terms: Terms) -> None:
        self._since = -math.inf
        self._before = self._current = self.recent = 0
        self.window = terms.buffer_bytes

    def add(self, size: int, now: float, round_trip: float, terms: Terms) -> None:
        period = max(round_trip, _MIN_PERIOD)
        if (age := now - self._since) >= period:
            self._before = self._current if age < 2 * period else 0
            self._current, self._since = 0, now
        self._current += size
        self.recent = max(self._before, self._current)
        on_the_path = int(_HEADROOM * self.recent * round_trip / period)
        self.window = min(max(on_the_path, terms.buffer_bytes), terms.max_buffer_bytes)
