"""A pause in writing to a crowd, so that lines which follow closely go to each member together.

Each write and its confirmation cost about the same whatever their size. Without the pause, a busy
room would spend all its time on those, and its speakers would wait behind them.
"""

import math
from typing import Final

from ..agenda import Agenda

_CROWD: Final = 16
_FOR_EACH_MEMBER: Final = 0.0002
_LONGEST: Final = 0.1
_BULK: Final = 16 << 10


class Lull:
    def __init__(self, agenda: Agenda) -> None:
        self._agenda = agenda
        self._next = 0.0  # its length, once what is new has been written
        self._ends_at = -math.inf

    def note_new_rows(self, cost: int, members: int) -> None:
        if cost >= _BULK:
            self._next, self._ends_at = 0.0, -math.inf
        elif cost and members >= _CROWD:
            self._next = min(members * _FOR_EACH_MEMBER, _LONGEST)

    def is_on(self, now: float) -> bool:
        if now >= self._ends_at:
            return False
        self._agenda.wake_at(self._ends_at)
        return True

    def note_pass(self, now: float) -> None:
        """Each window that was due has been filled, or put off."""
        if self._next and now >= self._ends_at:
            self._next, self._ends_at = 0.0, now + self._next
