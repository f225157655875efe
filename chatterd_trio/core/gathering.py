"""On a metered link, messages leave at most once a period, since a packet costs more than a line.

So the first after a pause leaves at once, and none waits longer than the period.
"""

import math
from typing import Final

from .agenda import Agenda

_WORTH_PACKETS: Final = 64 << 10


class Gathering:
    def __init__(self, period: float, agenda: Agenda) -> None:
        self._period = period
        self._agenda = agenda
        self._next_at = self._hurry_until = -math.inf

    def must_wait(self, size: int, now: float) -> bool:
        """If so, the node is advanced again in time."""
        if now >= self._next_at or size >= _WORTH_PACKETS or now < self._hurry_until:
            return False
        self._agenda.wake_at(self._next_at)
        return True

    def note_sent(self, now: float) -> None:
        self._next_at = now + self._period

    def hurry(self, now: float) -> None:
        """Somebody waits for what has gathered."""
        self._hurry_until = now + self._period
