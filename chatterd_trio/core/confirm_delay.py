"""Whether a confirmation may wait a moment, to ride on an answer or to cover more messages.

In a brisk exchange or a steady trickle that halves the packets. But a sender that waits for each
confirmation would be held up. So it is tried only after a run of messages in quick succession, and
after a try that ends in silence, only after a run twice as long.
"""

import math
from typing import Final

DELAY: Final = 0.005
_SHORTEST_RUN: Final = 32
_LONGEST_RUN: Final = 8192


class ConfirmDelay:
    __slots__ = ("_last_at", "_needed", "_run")

    def __init__(self) -> None:
        self._last_at = -math.inf
        self._run = 0
        self._needed = _SHORTEST_RUN

    def may_wait(self, now: float) -> bool:
        self._run = self._run + 1 if now - self._last_at < DELAY else 0
        self._last_at = now
        return self._run >= self._needed

    def note_end_of_wait(self, now: float) -> None:
        if now - self._last_at > DELAY / 2:
            self._run, self._needed = 0, min(2 * self._needed, _LONGEST_RUN)
        else:
            self._needed = _SHORTEST_RUN
