"""The room's log as far as this listener has read it, and who still needs what.

An entry's number is JetStream's. The sums in its position are not: each listener stamps an entry
with the sums that it knows of, and a reader goes on from the higher of those and its own. So they
are exact with one speaker, and otherwise a little low.
"""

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
        for each in found:
            row = self._shelve(each, self.end)
            self._log.note_stored(row)
            self.last_read = each.number, each.head
            if self.history is not None and row.record.body:
                self.history.add(row, row.said_at)

    def skip_to(self, first: int, messages: int) -> None:
        """JetStream has let go of what we had yet to read, which was at least so many."""
        number, cost, before = self.end
        last = Position(first - 1, cost, before + messages)
        self._mark_hole(number, last.behind(_NOTHING))
        self._log.note_stored(Row(0, last, 0, _NOTHING, 0.0))

    def fill(self, number: int, found: list[Found]) -> dict[int, None]:
        """With what was read from that number on. Returns the readers that have waited for it."""
        at = Position(number)
        for each in found:
            row = self._shelve(each, at)
            at = row.at.behind(row.record)
        return self.shelf.fill((0, number), [])

    def note_gone(self, number: int, first: int) -> dict[int, None]:
        """Like `fill`, for a log that has nothing from that number up to `first`."""
        self._mark_hole(number, self.end._replace(number=min(first, self.end.number)))
        return self.fill(number, [])

    def _shelve(self, found: Found, expected: Position) -> Row:
        at, head = expected._replace(number=found.number), found.head
        if head is not None:
            at = Position(at.number, max(at.cost, head.cost), max(at.messages, head.messages))
        if at.number > expected.number:
            self._mark_hole(expected.number, at)
        row = Row(0, at, at.number, _NOTHING, found.said_at)
        if head is not None and head.kind != entries.PART:
            if found.content is None:
                row = row._replace(record=Record(head.kind, count=head.message_count))
                self._mark_hole(at.number, at.behind(row.record))
                return row
            row = self._with_record(row, head, found.content)
        self.shelf.put(row)
        return row

    def _with_record(self, row: Row, head: Head, content: bytes | memoryview) -> Row:
        try:
            record, source = head.read(content)
        except ProtocolError:
            return row
        if head.voice == head.listener and record.speaker == self._own_name:
            record = Record(record.kind, record.body, record.count).tag(head.origin, head.number)
        return Row(0, row.at, row.order, record, row.said_at, as_voice(head.voice), source)

    def _mark_hole(self, number: int, goes_on_at: Position) -> None:
        self.shelf.put(Row(0, goes_on_at, number, _NOTHING, 0.0), (0, number))
