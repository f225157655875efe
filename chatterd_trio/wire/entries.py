"""What the listeners of one room give to NATS: entries for its log, and words for each other.

Entries are stored data. docs/nats.md has both formats.
"""

import struct
from typing import Final, NamedTuple, Self

from . import records
from .frames import ProtocolError, to_bytes, to_text
from .records import Record

PART: Final = 0  # as a kind: no record, but bytes that a later entry goes on from

HEAD: Final = struct.Struct(">BQQQQ16s16s16sQIBH")
_WORD: Final = struct.Struct(">16sQ??IQQ")
_CHANGE: Final = struct.Struct(">B16s")
WORD_OVERHEAD: Final = _WORD.size + _CHANGE.size + 2 * records.PER_MESSAGE


class Head(NamedTuple):
    """An entry is a head, and then the speaker, the source and the body of one record."""

    kind: int
    earlier_part: int  # the number of the entry that has the bytes before these, or 0
    cost: int  # of all that its listener knew to be in the log before it
    messages: int  # the same, counted
    history_from: int  # the number of the oldest entry of that listener's history
    listener: bytes
    voice: bytes  # the speaker, which does not hear it back
    origin: bytes
    number: int
    message_count: int
    speaker_bytes: int
    source_bytes: int

    @classmethod
    def parse(cls, entry: bytes) -> Self:
        """Raises ProtocolError."""
        if len(entry) < HEAD.size:
            raise ProtocolError("an entry is too short")
        return cls._make(HEAD.unpack_from(entry))

    def with_bytes(self, data: bytes | memoryview) -> bytes:
        return b"".join([HEAD.pack(*self), data])

    def read(self, content: bytes | memoryview) -> tuple[Record, str]:
        """The record and its source, from the bytes of all its parts. Raises ProtocolError."""
        start = self.speaker_bytes + self.source_bytes
        names = bytes(content[:start])
        record = Record(
            self.kind, bytes(content[start:]), self.message_count, names[: self.speaker_bytes]
        )
        if self.kind not in (records.LINES, records.MESSAGES) or record.cost > _MAX_COST:
            raise ProtocolError("an entry holds no messages")
        source = to_text(names[self.speaker_bytes :])
        return records.checked(record.tag(self.origin, self.number)), source


_MAX_COST: Final = records.MAX_BODY + records.OVERHEAD


def content_of(record: Record, source: str) -> bytes:
    return b"".join([record.speaker, to_bytes(source), record.body])


class Change(NamedTuple):
    kind: int  # the record kind JOINED, LEFT or TIMED_OUT
    seat: bytes
    name: bytes


class Word(NamedTuple):
    """A listener's heartbeat, with any news of its members."""

    listener: bytes
    serial: int  # 0 begins a list of all its members
    is_complete: bool  # no further word of that list follows
    asks: bool  # for the others' lists
    timeout_ms: int
    needs_number: int  # the oldest entry that one of its members waits for
    needs_cost: int
    changes: list[Change]

    def encode(self) -> bytes:
        changes = [_CHANGE.pack(kind, seat) + name for kind, seat, name in self.changes]
        return _WORD.pack(*self[:-1]) + records.pack_table(changes)

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Raises ProtocolError."""
        changes = records.unpack_table(data[_WORD.size :])
        if any(len(each) <= _CHANGE.size for each in changes):
            raise ProtocolError("a change has no name")
        parsed = [Change._make((*_CHANGE.unpack_from(c), c[_CHANGE.size :])) for c in changes]
        return cls._make((*_WORD.unpack_from(data), parsed))
