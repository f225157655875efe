"""The room's log as far as this listener has read it, and who still needs what.

An entry's number is JetStream's. The sums in its position are not: each listener stamps an entry
with the sums that it knows of, and a reader goes on from the higher of those and its own. So they
are exact with one speaker, and otherwise a little low.
"""

from collections.abc import Iterator
from typing import Final, NamedTuple

from ...wire import entries
from ...wire.entries import Head
from ...wire.frames import ProtocolError
from ...wire.records import Record
from ..history import History
from ..log import Position
from ..spool.changes import Row
from ..spool.shelf import Shelf
from ..spool.stored_log import Cursor, Kind, Place, StoredLog

_NOTHING: Final = Record(entries.PART)


class Found(NamedTuple):
    """An entry with the bytes of all its parts, or with None if one of those is gone."""

    number: int
    said_at: float
    head: Head | None  # None if it is not one of ours
    content: bytes | memoryview | None


def as_voice(digest: bytes) -> int:
    return int.from_bytes(digest)


class BrokerLog:
    def __init__(self, own_name: bytes, start: int, size: int, *, has_history: bool) -> None:
        """`size` is what JetStream keeps, in bytes."""
        self._own_name = own_name
        self._log = StoredLog(0, Kind.ROOM, "", (Position(), Position(start)))
        self.shelf = Shelf()
        self.history = History[Row]() if has_history else None
        self.holders = self._log.holders
        self.last_read: tuple[int, Head | None] = 0, None
        self.lead = size // 2  # how far speakers may be ahead of a holder

    @property
    def end(self) -> Position:
        return self._log.stored

    @property
    def history_from(self) -> int:
        oldest = self.history.oldest if self.history else None
        return (oldest.at if oldest else self.end).number

    def cursor(self, reader: int, place: Place) -> Cursor:
        return Cursor(self._log, reader, place)

    def extend(self, found: list[Found]) -> None:
        """With what follows `end`."""
        for number, row in self._rows(found, self.end):
            self.shelf.put(row, (0, number))
            if row.at.number == number:
                self._log.note_stored(row)
            else:
                self._log.go_on_at(row.at)
            if self.history is not None and row.record.count:
                self.history.add(row, row.said_at)
        if found:
            self.last_read = found[-1].number, found[-1].head

    def skip_to(self, first: int, messages: int) -> None:
        """JetStream has let go of what we had yet to read, which was at least so many."""
        number, cost, before = self.end
        self.shelf.put(hole := _hole(Position(first, cost, before + messages)), (0, number))
        self._log.go_on_at(hole.at)

    def fill(self, number: int, found: list[Found]) -> dict[int, None]:
        """With what was read from that number on. Returns the readers that have waited for it."""
        return self.shelf.fill((0, number), dict(self._rows(found, Position(number))))

    def note_gone(self, number: int, first: int) -> dict[int, None]:
        """Like `fill`, for a log that has nothing from that number up to `first`."""
        hole = _hole(self.end._replace(number=min(first, self.end.number)))
        return self.shelf.fill((0, number), {number: hole})

    def _rows(self, found: list[Found], at: Position) -> Iterator[tuple[int, Row]]:
        """Each under the number at which a reader looks for it."""
        for number, said_at, head, content in found:
            expected, at = at.number, at._replace(number=number)
            if head is not None:
                at = Position(number, max(at.cost, head.cost), max(at.messages, head.messages))
            if number > expected:
                yield expected, _hole(at)
            row = Row(0, at, number, _NOTHING, said_at)
            if head is not None and head.kind != entries.PART:
                if content is None:
                    at = at.behind(Record(head.kind, count=head.message_count))
                    yield number, _hole(at)
                    continue
                row = self._with_record(row, head, content)
            yield number, row
            at = at.behind(row.record)

    def _with_record(self, row: Row, head: Head, content: bytes | memoryview) -> Row:
        try:
            record, source = head.read(content)
        except ProtocolError:
            return row
        if head.voice == head.listener and record.speaker == self._own_name:
            record = Record(record.kind, record.body, record.count).tag(head.origin, head.number)
        return Row(0, row.at, row.order, record, row.said_at, as_voice(head.voice), source)


def _hole(goes_on_at: Position) -> Row:
    return Row(0, goes_on_at, 0, _NOTHING, 0.0)
