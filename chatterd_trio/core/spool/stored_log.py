"""One log in a store, and a cursor in it. The invariants:

- first <= stored <= end. Only rows before `stored` may be read.
- `first` is the least of the cursors that hold the log, and of `heard` unless it is a room's. A
  room's history may hold it further back.
- A cursor before `first` has fallen off the end, and its peer has a gap.
"""

import enum
from typing import NamedTuple, Self

from ...wire.records import OVERHEAD, Record
from ..log import Position, Tails
from .changes import Row


class Kind(enum.StrEnum):
    OWN = enum.auto()  # for every peer. A newcomer starts with what no peer has confirmed.
    ROOM = enum.auto()  # what members have said. A newcomer starts at its end.
    PRIVATE = enum.auto()  # for one peer


class Place(NamedTuple):
    """A row, and how many of its messages are behind us."""

    at: Position
    within: int = 0

    @property
    def messages(self) -> int:
        return self.at.messages + self.within

    def to_note(self) -> list[int]:
        return [*self.at, self.within]

    @classmethod
    def from_note(cls, note: list[int]) -> Self:
        return cls(Position(*note[:3]), note[3])


class StoredLog:
    def __init__(
        self, number: int, kind: Kind, source: str, extent: tuple[Position, Position] | None = None
    ) -> None:
        """`source` is a followed file's name, or empty for messages."""
        self.id = number
        self.kind = kind
        self.source = source
        self.first, self.end = extent or (Position(), Position())
        self.stored = self.end
        self.heard = Place(self.first)  # the furthest that any reader has confirmed
        self.holders: Tails[Cursor] = Tails()
        self.spared_from: Position | None = None

    @property
    def cost(self) -> int:
        return self.end.cost - self.first.cost

    @property
    def start(self) -> Place:
        """For a newcomer."""
        return Place(self.end) if self.kind is Kind.ROOM else self.heard

    def since(self, place: Place) -> tuple[int, int]:
        """The messages from there on, and the bytes of their rows."""
        end, at = self.end, place.at
        return end.messages - place.messages, end.cost - at.cost - OVERHEAD * (
            end.number - at.number
        )

    def append(self, record: Record, order: int, said_at: float, said_by: int) -> Row:
        row = Row(self.id, self.end, order, record, said_at, said_by)
        self.end = self.end.behind(record)
        return row

    def note_stored(self, row: Row) -> None:
        self.stored = row.at.behind(row.record)

    def go_on_at(self, position: Position) -> None:
        """The store has lost what came before that."""
        self.stored = position

    def hear(self, place: Place) -> None:
        self.heard = max(self.heard, place)

    def spare_from(self, position: Position) -> None:
        self.spared_from = position

    def trim(self) -> Position:
        """Returns where it began before."""
        needed = self.stored if self.kind is Kind.ROOM else self.heard.at
        if (slowest := self.holders.slowest()) is not None:
            needed = min(needed, slowest.confirmed.at)
        if self.spared_from is not None:
            needed = min(needed, self.spared_from)
        before, self.first = self.first, max(self.first, needed)
        return before


class Cursor:
    __slots__ = ("confirmed", "head", "joined", "log", "next", "reader")

    def __init__(self, log: StoredLog, reader: int, place: Place) -> None:
        self.log = log
        self.reader = reader
        self.confirmed = self.next = place
        self.joined = place.messages
        self.head: Row | None = None  # the row at `next`, once it has been found

    @property
    def tail(self) -> int:
        return self.confirmed.at.cost

    @property
    def has_rows(self) -> bool:
        return self.next.at.number < self.log.stored.number

    @property
    def is_at_hole(self) -> bool:
        """Whether its row is gone from the store. Its head then only says where rows go on."""
        return self.head is not None and self.head.at.number > self.next.at.number

    def leap(self) -> int:
        """Over a hole. Returns how many messages that is."""
        assert self.head is not None
        missed = max(self.head.at.messages - self.next.messages, 1)
        self.move_to(Place(self.head.at))
        return missed

    def find(self, head: Row | None) -> None:
        self.head = head

    def advance(self) -> None:
        assert self.head is not None
        self.next, self.head = Place(self.head.at.behind(self.head.record)), None

    def confirm(self, place: Place) -> None:
        self.confirmed = max(self.confirmed, place)

    def move_to(self, place: Place) -> None:
        self.confirmed = self.next = place
        self.head = None
