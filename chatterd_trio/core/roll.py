"""Who is present in a room, and telling its members.

Each newcomer is sent the names of all the others, and may be slow to take them. So that list is
not kept for each, which would take memory by the square. It is made when it is written, from one
shared record of who sat when.
"""

import functools
import itertools
import math
from collections.abc import Hashable

from ..wire import records
from ..wire.records import Record
from .link import Link
from .members import Members
from .outgoing import Outgoing


class _Seat:
    __slots__ = ("name", "until")

    def __init__(self, name: bytes) -> None:
        self.name = name
        self.until = math.inf  # the number of the departure that freed it

    def free(self, departure: int) -> None:
        self.until = departure


class _Present(Record):
    __slots__ = ("_count_of_seats", "_departures", "_seats")

    def __init__(self, seats: list[_Seat], departures: int, body_size: int) -> None:
        self.kind, self.count, self.speaker = records.PRESENT, 0, b""
        self.origin, self.number = b"", 0
        self.cost, self.size = records.OVERHEAD, records.HEADER.size + body_size
        self._seats, self._count_of_seats, self._departures = seats, len(seats), departures

    def names(self) -> list[bytes]:
        seats, departures = itertools.islice(self._seats, self._count_of_seats), self._departures
        return [seat.name for seat in seats if seat.until > departures]

    @property
    def body(self) -> bytes:  # type: ignore[override]
        return _body_of(self)


@functools.lru_cache(maxsize=16)
def _body_of(present: _Present) -> bytes:
    return records.pack_table(present.names())


class Roll:
    """A member is known by any key. Its `link` is None if it is with another listener."""

    def __init__(self, members: Members, outgoing: Outgoing) -> None:
        self._members = members
        self._outgoing = outgoing
        self._seat_of: dict[Hashable, _Seat] = {}
        self._seats: list[_Seat] = []  # it only grows, until a new list takes its place
        self._departures = 0
        self._body_size = records.PER_MESSAGE

    def enter(self, key: Hashable, name: bytes, link: Link | None, now: float) -> bool:
        """Returns whether that is news."""
        was_present = self._remove(key)
        if link is not None and not (link.feed.dropped_for or link.peer.plain):
            self._members.tell(link, _Present(self._seats, self._departures, self._body_size), now)
        self._seat_of[key] = seat = _Seat(name)
        self._seats.append(seat)
        self._body_size += len(name) + records.PER_MESSAGE
        if not was_present:
            self._outgoing.relay(Record(records.JOINED, speaker=name), link, now)
        return not was_present

    def leave(self, key: Hashable, how: int, link: Link | None, now: float) -> bytes | None:
        """`how` is the record kind LEFT or TIMED_OUT. Returns its name, if it was present."""
        if seat := self._remove(key):
            self._outgoing.relay(Record(how, speaker=seat.name), link, now)
        return seat.name if seat else None

    def _remove(self, key: Hashable) -> _Seat | None:
        if seat := self._seat_of.pop(key, None):
            self._departures += 1
            seat.free(self._departures)
            self._body_size -= len(seat.name) + records.PER_MESSAGE
            if len(self._seats) > 2 * len(self._seat_of):
                self._seats = list(self._seat_of.values())
        return seat

    def hand_over(self, elder: Hashable, heir: Hashable) -> None:
        if elder in self._seat_of and heir not in self._seat_of:
            self._seat_of[heir] = self._seat_of.pop(elder)
