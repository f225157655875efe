"""What one link has to send, and how far the peer has got with it.

Records and messages are each numbered along the link's stream. The invariants:

- A record stays until the peer has confirmed all its messages (or, if it has none, received it).
- `_records[0]` is record number `_first`, and its first message is number `_base`.
- Everything before the cursor has been given to the current connection. A new connection only
  moves the cursor, so replay is ordinary flow.
- _base <= confirmed <= _given <= end, counted in messages.
- A record number always means the same bytes. Whatever would break that takes new numbers.
"""

import itertools
from typing import Final

from ..wire.control import Resume, Start
from ..wire.frames import ProtocolError
from ..wire.records import Record

# How far ahead a sender asks for credit, unless a single record is longer.
_ASK_AHEAD: Final = 8 << 20


class Outbox:
    __slots__ = (
        "_base",
        "_begun",
        "_cursor",
        "_first",
        "_given",
        "_jumped",
        "_offset",
        "_records",
        "confirmed",
        "cost",
        "dropped",
        "end",
        "private_cost",
        "reach",
    )

    def __init__(self) -> None:
        self._records: list[Record] = []
        self._first = self._base = self._given = self.end = 0
        self._cursor = self._offset = 0  # an index into _records, and bytes into that record
        self._begun = 0  # the number of the first record of which no byte was ever sent
        self._jumped = False  # the peer may not have heard of a gap yet
        self.confirmed = 0
        self.reach = 0  # the serial behind the last broadcast message that the peer confirmed
        self.cost = self.private_cost = 0
        self.dropped = False

    @property
    def unconfirmed(self) -> int:
        return self.end - self.confirmed

    @property
    def in_doubt(self) -> int:
        """Messages that were sent and not confirmed: a peer may or may not have dealt with them."""
        return sum(record.count for record in self.pending() if record.was_sent)

    @property
    def has_unsent(self) -> bool:
        return self._cursor < len(self._records) and not self.dropped

    def pending(self) -> list[Record]:
        """Records that hold exactly what is unconfirmed."""
        if not self._records or self.dropped:
            return []
        return [self._records[0].after(self.confirmed - self._base), *self._records[1:]]

    def append(self, record: Record) -> None:
        self._records.append(record)
        self.end += record.count
        self.cost += record.cost
        if record.is_private:
            self.private_cost += record.cost

    def take(self, budget: int) -> list[bytes | memoryview]:
        """The next bytes of the stream, at most `budget` of them."""
        pieces: list[bytes | memoryview] = []
        while budget and self.has_unsent:
            record = self._records[self._cursor]
            if not self._offset and record.size <= budget:
                pieces += record.header, record.body
                budget -= record.size
                self._pass(record)
                continue
            start, header = self._offset, len(record.header)
            self._offset = stop = min(start + budget, record.size)
            body = memoryview(record.body)[max(start - header, 0) : max(stop - header, 0)]
            pieces += record.header[start:stop], body
            budget -= stop - start
            if stop == record.size:
                self._pass(record)
            else:
                self._begun = max(self._begun, self._first + self._cursor + 1)
        return pieces

    def take_whole(self, budget: int) -> list[Record]:
        """The next records, up to the one that reaches `budget`. `confirm_given` ends them."""
        taken = []
        while budget > 0 and self.has_unsent:
            taken.append(record := self._records[self._cursor])
            budget -= record.cost
            self._pass(record)
        return taken

    def _pass(self, record: Record) -> None:
        self._cursor += 1
        self._offset = 0
        self._given += record.count
        record.was_sent = True
        if self._first + self._cursor > self._begun:
            self._begun = self._first + self._cursor

    def ahead(self) -> int:
        """How many bytes to ask credit for. It ends with a record, so a grant can be dealt with."""
        size = -self._offset
        for index in range(self._cursor, len(self._records)):
            more = self._records[index].size
            if size > 0 and size + more > _ASK_AHEAD:
                break
            size += more
        return size

    def confirm(self, received: int, confirmed: int) -> None:
        """The peer has `received` records whole, and has dealt with `confirmed` messages."""
        if received < self._first:
            return  # said before it heard of a gap
        if received > self._first + self._cursor or not self.confirmed <= confirmed <= self._given:
            raise ProtocolError("it confirmed what was not sent")
        base, done, reach = self._base, 0, self.reach
        for record in itertools.islice(self._records, received - self._first):
            dealt = min(confirmed - base, record.count)
            if record.serial >= 0 and dealt:
                reach = record.serial + dealt
            if dealt < record.count:
                break
            base, done = base + dealt, done + 1
        else:
            if confirmed > base:
                raise ProtocolError("it confirmed what it has not received")
        if not self.dropped:
            for record in self._records[:done]:
                self.cost -= record.cost
                self.private_cost -= record.cost * record.is_private
        del self._records[:done]
        self._first += done
        self._cursor -= done
        self._base, self.confirmed, self.reach, self._jumped = base, confirmed, reach, False

    def confirm_given(self) -> None:
        """For a peer that cannot confirm: count what it was given as done."""
        self.confirm(self._first + self._cursor, self._given)

    def confirm_up_to(self, serial: int) -> None:
        """For a listener's backlog, which is never sent: some peer has confirmed this far."""
        if serial > self.confirmed:
            self._cursor, self._given = len(self._records), self.end
            self.confirm(self._first + self._cursor, serial)

    def is_possible(self, at: Resume) -> bool:
        """Whether a peer could stand there in this stream. Changes nothing."""
        if at.records < self._first:
            return self._jumped and at.confirmed == at.messages <= self._base
        index = at.records - self._first
        if at.records + (at.partial > 0) > self._begun:
            return False
        if at.partial and not self.dropped and at.partial >= self._records[index].size:
            return False
        messages = self._base + sum(record.count for record in self._records[:index])
        return self.confirmed <= at.confirmed <= at.messages == messages

    def resume(self, at: Resume) -> Start:
        """Go on from a position that `is_possible`."""
        if at.records < self._first:
            return self.start(fresh=False)
        self._cursor, self._offset, self._given = at.records - self._first, at.partial, at.messages
        self.confirm(at.records, at.confirmed)
        return Start(at.records, at.messages, at.partial, fresh=False)

    def rewind(self) -> Start:
        """Go on from the first unconfirmed message, for a peer that knows nothing of the stream."""
        records = self.pending()
        self._renumber(self.confirmed)
        if not self.dropped:
            self.end = self._base
            for record in records:
                self.append(record)
        return self.start(fresh=True)

    def drop(self) -> None:
        """Let go of every message. What was sent keeps its place, since it may yet be confirmed."""
        self._records = [record.hollow() for record in self._records[: self._begun - self._first]]
        self.cost = self.private_cost = 0
        self.dropped = True

    @property
    def can_rejoin(self) -> bool:
        """Whether a dropped peer has dealt with all it got, so that the gap's size is known."""
        return self.dropped and self.confirmed == self._given

    def rejoin(self, skipped: int) -> int:
        """Go on behind the gap, which grew by `skipped` since the drop. Returns its size."""
        missed = self.end + skipped - self._given
        self.end += skipped
        self._renumber(self.end)
        self.dropped, self._jumped = False, True
        self.start(fresh=False)
        return missed

    def _renumber(self, base: int) -> None:
        self._first = self._begun = self._begun + 1
        self._base = self.confirmed = base
        self._records = []
        self.cost = self.private_cost = 0

    def start(self, *, fresh: bool) -> Start:
        """Put the cursor on the first record that is kept."""
        self._cursor = self._offset = 0
        self._given = self._base
        return Start(self._first, self._base, 0, fresh)
