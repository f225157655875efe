"""A listener's absent peers: when their messages are let go, and when their places are."""

import math
from collections import OrderedDict

from .link import Link


class Absences:
    """A place outlasts the messages, so that nothing arrives twice after a long outage."""

    def __init__(self, *, keep_for: float, max_places: int) -> None:
        self._keep_for = keep_for
        self._max_places = max_places
        self._places: OrderedDict[Link, None] = OrderedDict()  # the longest absent first
        self._expiries: OrderedDict[Link, float] = OrderedDict()

    @property
    def due_at(self) -> float:
        return next(iter(self._expiries.values()), math.inf)

    @property
    def surplus(self) -> Link | None:
        """The link whose place is needed."""
        return next(iter(self._places)) if len(self._places) > self._max_places else None

    def add(self, link: Link, now: float) -> None:
        self._places[link] = None
        self._expiries[link] = now + self._keep_for

    def remove(self, link: Link) -> None:
        self._places.pop(link, None)
        self._expiries.pop(link, None)

    def pop_expired(self, now: float) -> Link | None:
        return self._expiries.popitem(last=False)[0] if self.due_at <= now else None
