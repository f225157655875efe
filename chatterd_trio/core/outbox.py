"""The records that have a number in one link's stream, and how far the peer has got with them.

Records and messages are each numbered along the stream. The invariants:

- A record stays until the peer has confirmed all its messages (or, if it has none, received it).
- `_entries[0]` is record number `_first`, and its first message is number `_base`.
- Everything before the cursor has been given to the current connection. A new connection only
  moves the cursor, so replay is ordinary flow.
- _base <= confirmed <= _given <= _end, counted in messages.
- A record number always means the same bytes. Whatever would break that takes new numbers.
"""

from typing import NamedTuple

import attrs

from ..wire.control import Resume, Start
from ..wire.frames import Piece, ProtocolError
from ..wire.records import TAG, Record
from .log import Entry


class Rewound(NamedTuple):
    entries: list[Entry]  # what was unconfirmed
    unheard_gap: int  # messages that a jump skipped, of which the peer may not have heard


class Outbox:
    __slots__ = (
        "_base",
        "_begun",
        "_cursor",
        "_end",
        "_entries",
        "_first",
        "_given",
        "_is_start_unheard",
        "_offset",
        "_tag_size",
        "_unheard_gap",
        "confirmed",
        "is_hollow",
        "unsent_bytes",
    )

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._first = self._base = self.confirmed = self._given = self._end = 0
        self._cursor = self._offset = 0  # an index into _entries, and bytes into that record
        self._begun = 0  # the number of the first record of which no byte was ever sent
        self._unheard_gap: int | None = None  # since a jump that the peer has not answered
        self._is_start_unheard = False  # likewise, since a fresh start in mid-stream
        self.unsent_bytes = self._tag_size = 0
        self.is_hollow = False  # it keeps the places of what was sent, and no bytes

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def unconfirmed(self) -> int:
        return self._end - self.confirmed

    @property
    def in_doubt(self) -> int:
        """Messages that were sent and not confirmed: a peer may or may not have dealt with them."""
        begun = self._entries[: self._begun - self._first]
        return self._base + sum(entry.record.count for entry in begun) - self.confirmed

    @property
    def unheard_gap(self) -> int:
        return self._unheard_gap or 0

    @property
    def oldest(self) -> Entry | None:
        return self._entries[0] if self._entries else None

    @property
    def confirmed_of_oldest(self) -> int:
        return self.confirmed - self._base

    @property
    def is_drained(self) -> bool:
        """Whether the peer has dealt with all that it will get before a jump."""
        return self.confirmed == self._given if self.is_hollow else not self._entries

    def pending(self) -> list[Entry]:
        """Entries that hold exactly what is unconfirmed."""
        if not self._entries or self.is_hollow:
            return []
        return [self._entries[0].after(self.confirmed_of_oldest), *self._entries[1:]]

    # Sending

    def send_tags(self, has_tags: bool) -> None:
        """It may change only ahead of a `rewind`."""
        self._tag_size = TAG.size * has_tags

    def _size(self, record: Record) -> int:
        return record.size + self._tag_size if record.count else record.size

    def append(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._end += entry.record.count
        self.unsent_bytes += self._size(entry.record)

    def take(self, size: int) -> list[Piece]:
        """The next `size` bytes of the stream, which must be at most `unsent_bytes`."""
        pieces: list[Piece] = []
        self.unsent_bytes -= size
        while size:
            record, start = self._entries[self._cursor].record, self._offset
            if self._begun <= self._first + self._cursor:
                self._begun = self._first + self._cursor + 1
            header = record.tagged_header if self._tag_size and record.count else record.header
            whole = len(header) + len(record.body)
            if not start and whole <= size:
                pieces += header, record.body
            else:
                body, stop = memoryview(record.body), start + size
                body = body[max(start - len(header), 0) : max(stop - len(header), 0)]
                pieces += header[start:stop], body
                if stop < whole:
                    self._offset = stop
                    break
            size -= whole - start
            self._cursor, self._offset = self._cursor + 1, 0
            self._given += record.count
        return pieces

    def take_whole(self) -> list[Entry]:
        """All that is unsent, for a peer that knows no records."""
        entries = self._entries[self._cursor :] if self.unsent_bytes else []
        self.take(self.unsent_bytes)
        return entries

    @property
    def given(self) -> tuple[int, int]:
        """The arguments with which `confirm` takes all that was sent as dealt with."""
        return self._first + self._cursor, self._given

    def confirm(self, received: int, confirmed: int) -> list[Entry]:
        """The peer has `received` records whole, and has dealt with `confirmed` messages.

        Returns the entries that this lets go of.
        """
        if received < self._first:
            return []  # said before it heard of a gap
        if received > self._first + self._cursor or not self.confirmed <= confirmed <= self._given:
            raise ProtocolError("it confirmed what was not sent")
        entries, base, done = self._entries, self._base, 0
        while done < received - self._first:
            if (behind := base + entries[done].record.count) > confirmed:
                break
            base, done = behind, done + 1
        else:
            if confirmed > base:
                raise ProtocolError("it confirmed what it has not received")
        released = entries[:done]
        del entries[:done]
        self._first += done
        self._cursor -= done
        self._base, self.confirmed, self._unheard_gap = base, confirmed, None
        self._is_start_unheard = False
        return released

    # Starting again

    def is_possible(self, at: Resume) -> bool:
        """Whether a peer could stand there in this stream. Changes nothing."""
        if self.has_missed_start(at):
            return True
        if at.records < self._first:
            return self._unheard_gap is not None and at.confirmed == at.messages <= self._base
        index = at.records - self._first
        if at.records + (at.partial > 0) > self._begun:
            return False
        if (
            at.partial
            and not self.is_hollow
            and at.partial >= self._size(self._entries[index].record)
        ):
            return False
        messages = self._base + sum(entry.record.count for entry in self._entries[:index])
        return self.confirmed <= at.confirmed <= at.messages == messages

    def await_hearing(self) -> None:
        """The peer knows the stream from before the last `start_fresh`, and may come back there."""
        self._is_start_unheard = True

    def has_missed_start(self, at: Resume) -> bool:
        return self._is_start_unheard and at.records < self._first

    def resume(self, at: Resume) -> Start:
        """Go on from a position that `is_possible`."""
        if at.records < self._first:
            return self._seek(Start(self._first, self._base, 0, fresh=False))
        return self._seek(Start(at.records, at.messages, at.partial, fresh=False))

    def rewind(self) -> Rewound:
        """Give back all that is unconfirmed. Only `start_fresh` may follow."""
        gap = self.unheard_gap + (self.unconfirmed if self.is_hollow else 0)
        rewound = Rewound(self.pending(), gap)
        self._renumber(self.confirmed - self.unheard_gap)
        self._unheard_gap = None
        return rewound

    def start_fresh(self, base: int | None = None) -> Start:
        """`base` is the number of the first message, in place of the first unconfirmed one's."""
        if base is not None:
            self._base = self.confirmed = self._given = self._end = base
        return Start(self._first, self._base, 0, fresh=True)

    def hollow_out(self) -> None:
        """Let go of every message. What was sent keeps its place, since it may yet be confirmed."""
        begun = self._entries[: self._begun - self._first]
        self._entries = [attrs.evolve(entry, record=entry.record.hollow()) for entry in begun]
        self.unsent_bytes, self.is_hollow = 0, True

    @property
    def never_given(self) -> int:
        return self._end - self._given

    def jump(self, missed: int) -> Start:
        """Go on `missed` messages behind the last that was given whole."""
        self._renumber(self._given + missed)
        self._unheard_gap = self.unheard_gap + missed
        return Start(self._first, self._base, 0, fresh=False)

    def _renumber(self, base: int) -> None:
        self._first = self._begun = self._begun + 1
        self._base = self.confirmed = self._given = self._end = base
        self._entries = []
        self._cursor = self._offset = self.unsent_bytes = 0
        self.is_hollow = False

    def _seek(self, to: Start) -> Start:
        self._cursor, self._offset, self._given = to.records - self._first, to.partial, to.messages
        if not self.is_hollow:
            unsent = self._entries[self._cursor :]
            self.unsent_bytes = sum(self._size(entry.record) for entry in unsent) - to.partial
        return to
