"""What the core's parts have noted for the runtime since it last asked."""

import math

from .link import Link
from .patience import DELAY


class Agenda:
    __slots__ = ("_later", "due_at", "news", "relieved")

    def __init__(self) -> None:
        self.news: dict[Link, None] = {}  # those with something to write
        self.relieved: dict[Link, None] = {}  # those that hold less than they did
        self._later: dict[Link, None] = {}
        self.due_at = math.inf

    def write_later(self, link: Link, now: float) -> None:
        if not self._later:
            self.due_at = now + DELAY
        self._later[link] = None

    def take_due(self) -> dict[Link, None]:
        due, self._later, self.due_at = self._later, {}, math.inf
        return due
