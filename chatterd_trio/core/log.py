"""The shared log: what a listener broadcasts or relays, written once and read by a cursor each.

An absent member so costs one cursor. The log keeps what any cursor still needs, and beyond that a
little history, for the peers of an earlier listener who have yet to come back.
"""

import itertools
from heapq import heapify, heappop, heappush, heapreplace
from typing import Generic, NamedTuple, Protocol, TypeVar

import attrs

from ..wire.records import Record


@attrs.define(eq=False)
class Entry:
    """A record, and its place among all that this endpoint sends. It is never changed."""

    record: Record
    order: int  # rises with time; the pieces of one record share it
    at: float
    is_private: bool = False  # messages for one peer only
    serial: int = -1  # its first message's number among our own broadcasts, if it is one
    offset: int = 0  # and the bytes of those before it
    said_by: int = 0  # the id of the peer that said it in a room, which does not hear it back

    def after(self, skipped: int) -> "Entry":
        return self._as(self.record.after(skipped), skipped) if skipped else self

    def before(self, count: int) -> "Entry":
        return attrs.evolve(self, record=self.record.before(count))

    def pieces(self, size: int) -> list["Entry"]:
        pieces = self.record.pieces(size)
        starts = itertools.accumulate((piece.count for piece in pieces), initial=0)
        return list(map(self._as, pieces, starts))

    def offset_after(self, messages: int) -> int:
        """Within a record this is an estimate, which is exact for messages of one size."""
        return self.offset + len(self.record.body) * messages // self.record.count

    def _as(self, record: Record, skipped: int) -> "Entry":
        if self.serial < 0:
            return attrs.evolve(self, record=record)
        serial, offset = self.serial + skipped, self.offset_after(skipped)
        return attrs.evolve(self, record=record, serial=serial, offset=offset)


class Position(NamedTuple):
    """A place in the log, and the sums of all before it."""

    number: int = 0
    cost: int = 0
    messages: int = 0

    def behind(self, record: Record) -> "Position":
        return Position(self.number + 1, self.cost + record.cost, self.messages + record.count)


class Reader(Protocol):
    @property
    def tail(self) -> int:
        """The log's cost up to its cursor, less what it has read and its peer not yet confirmed."""


R = TypeVar("R", bound=Reader)


class Tails(Generic[R]):
    """Readers by tail. Tails rise, so an item may be stale, and is mended when it is on top."""

    def __init__(self) -> None:
        self._tails: list[tuple[int, int, R]] = []
        self._tickets: dict[R, int] = {}  # of each reader's one valid item
        self._ticket_numbers = itertools.count()

    def __contains__(self, reader: R) -> bool:
        return reader in self._tickets

    def watch(self, reader: R) -> None:
        """Keep what this reader needs. Call it again if its tail falls."""
        self._tickets[reader] = ticket = next(self._ticket_numbers)
        heappush(self._tails, (reader.tail, ticket, reader))

    def unwatch(self, reader: R) -> None:
        self._tickets.pop(reader, None)
        if len(self._tails) > 2 * len(self._tickets):
            self._tails = [(each.tail, ticket, each) for each, ticket in self._tickets.items()]
            heapify(self._tails)

    def slowest(self) -> R | None:
        tails = self._tails
        while tails:
            tail, ticket, reader = tails[0]
            if self._tickets.get(reader) != ticket:
                heappop(tails)
            elif reader.tail > tail:
                heapreplace(tails, (reader.tail, ticket, reader))
            else:
                return reader
        return None


class Log(Tails[R]):
    def __init__(self, history_bytes: int) -> None:
        super().__init__()
        self._history_bytes = history_bytes
        self._entries: dict[int, Entry] = {}
        self.first = self.end = Position()
        self.last_order = 0

    def __getitem__(self, number: int) -> Entry:
        return self._entries[number]

    def since(self, number: int) -> list[Entry]:
        return list(map(self._entries.__getitem__, range(number, self.end.number)))

    def append(self, entry: Entry) -> None:
        self._entries[self.end.number] = entry
        self.end, self.last_order = self.end.behind(entry.record), entry.order

    def lag(self) -> int:
        """The cost of what the slowest reader has not had confirmed."""
        reader = self.slowest()
        return 0 if reader is None else self.end.cost - reader.tail

    def trim(self) -> None:
        while self.end.cost - self.first.cost > self._history_bytes:
            record = self._entries[self.first.number].record
            if self.first.cost + record.cost > self.end.cost - self.lag():
                return
            del self._entries[self.first.number]
            self.first = self.first.behind(record)
