"""One reader's way through the logs of one source, in the order in which their rows were said."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from .changes import Row
from .shelf import Shelf
from .stored_log import Cursor, Place


class _Flight(NamedTuple):
    """A row that has been given to the peer, from the place `start` on."""

    cursor: Cursor
    start: Place
    stop: Place
    messages: int
    said_at: float


class Route:
    __slots__ = ("_confirmed", "_flights", "cursors")

    def __init__(self) -> None:
        self.cursors: list[Cursor] = []
        self._flights: deque[_Flight] | None = None
        self._confirmed = 0  # of the first flight

    @property
    def is_flying(self) -> bool:
        return bool(self._flights)

    @property
    def oldest_said_at(self) -> float | None:
        return self._flights[0].said_at if self._flights else None

    @property
    def has_rows(self) -> bool:
        return any(cursor.has_rows for cursor in self.cursors)

    def peek(self, shelf: Shelf, size: int) -> Cursor | None:
        """The cursor whose head is next. None if there is none, or if it has to be read first."""
        best, order = None, 0
        for cursor in self.cursors:
            if cursor.has_rows:
                if cursor.head is None:
                    key = cursor.log.id, cursor.next.at.number
                    cursor.find(shelf.get(key, size, cursor.reader))
                if cursor.head is None:
                    return None
                if best is None or cursor.head.order < order:
                    best, order = cursor, cursor.head.order
        return best

    def take(self, cursor: Cursor, is_own: Callable[[Row], bool] | None = None) -> Row | None:
        """The rest of its head. None is what the peer has said itself, or has no messages."""
        row, start = cursor.head, cursor.next
        assert row is not None
        count = 0 if is_own and is_own(row) else row.record.count - start.within
        cursor.advance()
        self._flights = self._flights or deque()
        self._flights.append(_Flight(cursor, start, cursor.next, count, row.said_at))
        if count <= 0:
            return None
        return row._replace(record=row.record.after(start.within)) if start.within else row

    def confirm(self, count: int) -> dict[Cursor, None]:
        """The peer has confirmed so many more messages. Returns the cursors that have moved."""
        flights, moved = self._flights, dict[Cursor, None]()
        count += self._confirmed
        while flights and flights[0].messages <= count:
            cursor, _, stop, size, _ = flights.popleft()
            cursor.confirm(stop)
            count, moved[cursor] = count - size, None
        if flights and count:
            cursor, start, *_ = flights[0]
            cursor.confirm(Place(start.at, start.within + count))
            moved[cursor] = None
        if not flights:
            self._flights, count = None, 0
        self._confirmed = count
        return moved

    def rewind(self) -> int:
        """Go back to the first unconfirmed message. Returns how many had been given from there."""
        given = sum(flight.messages for flight in self._flights or ()) - self._confirmed
        self._flights, self._confirmed = None, 0
        for cursor in self.cursors:
            cursor.move_to(cursor.confirmed)
        return given

    def skip_what_is_gone(self) -> int:
        """Needs that it is not flying. Returns how many messages that is."""
        missed = 0
        for cursor in self.cursors:
            if cursor.next.at < cursor.log.first:
                missed += cursor.log.first.messages - cursor.next.messages
                cursor.move_to(Place(cursor.log.first))
        return missed

    @property
    def has_fallen(self) -> bool:
        return any(cursor.next.at < cursor.log.first for cursor in self.cursors)
