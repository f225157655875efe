"""All that one peer is owed, in the order in which it was said.

    own queue ──┐
                ├──▶ outbox ──▶ connection
    shared log ─┘

The queue has what is for this peer alone, and a cursor reads the log. A record moves into the
outbox, and so gets its number, only when a connection is about to need it. The invariants:

- Each message that the peer is owed is in just one of the three, or is counted in `_missed`.
- `private_cost` and `_other_cost` together are the cost of the queue and the outbox.
- Nothing enters the outbox while a gap waits to be announced, so a jump never skips a record.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, Final, NamedTuple

from ..wire import records
from ..wire.control import Resume, Start
from ..wire.records import Record
from .backlog import Backlog
from .events import DropReason
from .log import Entry, Log
from .outbox import Outbox

_IN_ORDER: Final = attrgetter("order")
_NOTICES_IN_FLIGHT: Final = 8
# What is numbered and unsent is what a sender asks credit for.
_STEPS_AHEAD: Final = 4
_MAX_AHEAD: Final = 8 << 20
_MAX_RECORDS_AHEAD: Final = 256


class _Start(NamedTuple):
    """From where on a feed has been owed all that is shared."""

    order: int  # of the last entry in the log before that
    messages: int  # in the log before that
    serial: int  # of our own broadcasts, which may begin earlier, in the backlog


class Feed:
    __slots__ = (
        "_cursor",
        "_joined",
        "_log",
        "_missed",
        "_other_cost",
        "_own_ahead",
        "_peer_id",
        "_queue",
        "_queued",
        "_start",
        "confirmed_offset",
        "confirmed_serial",
        "confirmed_total",
        "dropped_for",
        "has_confirmed_end",
        "is_held",
        "jumps_after_drops",
        "offered",
        "outbox",
        "private_bytes",
        "private_cost",
        "private_messages",
        "repeats",
    )

    def __init__(self, log: Log[Any], peer_id: int) -> None:
        self._log = log
        self._peer_id = peer_id
        self.outbox = Outbox()
        self._queue: deque[Entry] | None = None  # most links of a large listener never need one
        self._queued = 0  # messages in it
        self._cursor = log.end
        self._joined = log.end.number
        self._start = _Start(log.last_order, log.end.messages, 0)
        self._own_ahead = 0  # messages behind the cursor that the peer said itself
        self._missed = 0
        self.is_held = False
        self._other_cost = self.private_cost = self.private_messages = self.private_bytes = 0
        # Serials of our own broadcasts: the first that it was not offered, and has not confirmed.
        self.offered = self.confirmed_serial = self.confirmed_offset = 0
        self.confirmed_total = self.jumps_after_drops = 0  # by which a spool follows it
        self.repeats = 0  # of the backlog that it began with, what had been sent to others
        self.dropped_for: DropReason | None = None
        self.has_confirmed_end = False

    # What is owed

    @property
    def tail(self) -> int:
        return self._cursor.cost - self._other_cost

    @property
    def unconfirmed(self) -> int:
        """Messages, without those that it will never get."""
        return 0 if self.dropped_for else self.outbox.unconfirmed + self._queued + self._unread

    @property
    def _unread(self) -> int:
        return self._log.end.messages - self._cursor.messages - self._own_ahead

    @property
    def has_unsent(self) -> bool:
        if self.outbox.unsent_bytes:
            return True
        if not self._queue and self._cursor is self._log.end:
            return False
        return self._flows and self._next() is not None

    @property
    def _flows(self) -> bool:
        if self.dropped_for or self._missed or self.is_held:
            return False
        return bool(self._queue or self._unread) or not self.awaits_receipt_of_notice

    @property
    def awaits_receipt_of_notice(self) -> bool:
        """Until then, further news of a room's members gathers. A dead peer so gets little."""
        oldest = self.outbox.oldest if len(self.outbox) >= _NOTICES_IN_FLIGHT else None
        return oldest is not None and not oldest.record.count

    @property
    def oldest(self) -> Entry | None:
        return None if self.dropped_for else self.outbox.oldest or self._next()

    def pending(self) -> list[Entry]:
        """Entries that hold exactly the unconfirmed messages."""
        if self.dropped_for:
            return []
        unread = self._log.since(self._cursor.number)
        waiting = heapq.merge(self._queue or (), unread, key=_IN_ORDER)
        entries = [*self.outbox.pending(), *waiting]
        return [each for each in entries if each.record.count and each.said_by != self._peer_id]

    def owed_from(self) -> Callable[[Entry], int]:
        """For History.last. What the peer has said itself is no history to it."""
        numbers = {each.order: each.record.number for each in reversed(self.pending())}

        def within(entry: Entry) -> int:
            record = entry.record
            stop = numbers.get(entry.order, record.number + record.count)
            return 0 if entry.said_by == self._peer_id else stop - record.number

        return within

    def private_entries(self) -> list[Entry]:
        entries = [*self.outbox.pending(), *(self._queue or ())]
        return [entry for entry in entries if entry.is_private]

    # Filling

    def begin(self, backlog: Backlog) -> None:
        """Start at the log's end, with those of our own broadcasts that nobody has confirmed."""
        log = self._log
        self._cursor, self._joined, self._own_ahead = log.end, log.end.number, 0
        self._start = _Start(log.last_order, log.end.messages, backlog.confirmed)
        self.confirmed_serial = backlog.confirmed
        self.confirmed_offset, self.repeats = backlog.confirmed_bytes, backlog.in_doubt
        self._insert(backlog.pending())

    def append(self, entry: Entry) -> None:
        if self.dropped_for:
            self._missed += entry.record.count
            return
        if self._queue is None:
            self._queue = deque()
        self._queue.append(entry)
        self._queued += entry.record.count
        self._count(entry, 1)

    def note_own(self, entry: Entry) -> None:
        """The peer itself said what the log has just got."""
        self._own_ahead += entry.record.count
        if not self.dropped_for:
            self._next()

    def recall(self) -> None:
        """Go back to the oldest that the log has, and count what it has no more as missed."""
        log = self._log
        kept_from = log[log.first.number].order if log.first != log.end else math.inf
        self._insert(
            each for each in self._take_queue() if each.serial < 0 or each.order < kept_from
        )
        older = sum(entry.record.count for entry in self._queue or () if entry.serial >= 0)
        self._cursor = log.end if log.first == log.end else log.first
        self._missed = log.first.messages - older
        own = (each for each in log.since(log.first.number) if each.said_by == self._peer_id)
        self._own_ahead = sum(entry.record.count for entry in own)
        self._start = _Start(0, 0, 0)
        self._reach_back()

    def inherit(self, earlier: "Feed") -> None:
        """Be owed, too, what another process of the same peer was. That feed stays as it is."""
        start = self._start
        self._missed += earlier.outbox.unheard_gap
        if earlier.dropped_for:
            in_backlog = sum(each.record.count for each in self._queue or () if each.serial >= 0)
            unsure = earlier.outbox.unconfirmed - earlier.outbox.never_given
            since_start = self._log.end.messages - start.messages
            self._missed += max(earlier._gap + unsure - since_start - in_backlog, 0)
            return
        self._missed += earlier._missed
        entries = []
        for entry in earlier.pending():
            if 0 <= entry.serial < start.serial:
                entries.append(entry.before(start.serial - entry.serial))
            elif entry.is_private or (entry.serial < 0 and entry.order <= start.order):
                entries.append(entry)
        self._insert(entries)
        self._start = _Start(*map(min, start, earlier._start))
        self._reach_back()

    def adopt_private(self, other: "Feed") -> None:
        if self.dropped_for:
            self._missed += other.private_messages
        else:
            self._insert(other.private_entries())

    def hold(self, is_held: bool) -> None:
        self.is_held = is_held

    # Emptying

    def top_up(self, step: int) -> int:
        """Number a few steps' worth of records, in pieces of a step. Returns the unsent bytes."""
        outbox = self.outbox
        if (not self._queue and self._cursor is self._log.end) or not self._flows:
            return outbox.unsent_bytes
        most = len(outbox) + _MAX_RECORDS_AHEAD
        while (entry := self._next()) is not None:
            record = entry.record
            must_cut = record.size > 2 * step and record.count > 1
            if outbox.unsent_bytes:
                size = outbox.unsent_bytes + (step if must_cut else record.size)
                if size > _STEPS_AHEAD * step or size > _MAX_AHEAD or len(outbox) >= most:
                    break
            if self._queue and self._queue[0] is entry:
                self._queue.popleft()
                self._queued -= record.count
            else:
                self._pass(record)
                self._count(entry, 1)
            if must_cut:
                self._count(entry, -1)
                entry, *rest = entry.pieces(step)
                self._count(entry, 1)
                self.push_front(rest)
            outbox.append(entry)
            if entry.serial >= 0:
                self.offered = max(self.offered, entry.serial + entry.record.count)
        return outbox.unsent_bytes

    def _pass(self, record: Record) -> None:
        """A cursor at the log's end is that very object, which is the quickest thing to check."""
        end = self._log.end
        self._cursor = end if self._cursor.number + 1 == end.number else self._cursor.behind(record)

    def _next(self) -> Entry | None:
        """The next entry for the outbox. The cursor passes what is not for this peer."""
        log, own = self._log, self._queue[0] if self._queue else None
        while self._cursor is not log.end:
            entry = log[number := self._cursor.number]
            if entry.said_by == self._peer_id:
                self._own_ahead -= entry.record.count
            elif entry.record.count or number >= self._joined:  # or it is stale presence
                return own if own is not None and own.order <= entry.order else entry
            self._pass(entry.record)
        return own

    def confirm(self, received: int, confirmed: int) -> int:
        """See Outbox.confirm. Returns the cost that is let go."""
        outbox, freed, before = self.outbox, 0, self.outbox.confirmed
        released = outbox.confirm(received, confirmed)
        self.confirmed_total += outbox.confirmed - before
        for entry in released:
            freed += entry.record.cost
            if entry.serial >= 0:
                self._reach(entry, entry.record.count)
            if not outbox.is_hollow:
                self._count(entry, -1)
                if entry.record.kind == records.END:
                    self.has_confirmed_end = True
        if self.offered and (oldest := outbox.oldest) is not None and oldest.serial >= 0:
            self._reach(oldest, outbox.confirmed_of_oldest)
        return freed

    def _reach(self, entry: Entry, messages: int) -> None:
        if messages and entry.serial + messages > self.confirmed_serial:
            self.confirmed_serial, self.confirmed_offset = (
                entry.serial + messages,
                entry.offset_after(messages),
            )

    def _reach_back(self) -> None:
        if own := next((entry for entry in self.pending() if entry.serial >= 0), None):
            self.confirmed_serial, self.confirmed_offset = min(
                (self.confirmed_serial, self.confirmed_offset), (own.serial, own.offset)
            )

    # Starting again

    def resume(self, at: Resume) -> Start:
        if self.outbox.has_missed_start(at):
            return self.rewind()
        start = self.outbox.resume(at)
        self.confirm(at.records, at.confirmed)
        return start

    def rewind(self, *, base: int | None = None) -> Start:
        """Go on from the first unconfirmed message, for a peer that knows nothing of the stream."""
        if (oldest := self.outbox.oldest) is not None and not self.outbox.is_hollow:
            self._count(oldest, -1)
            self._count(oldest.after(self.outbox.confirmed_of_oldest), 1)
        entries, gap = self.outbox.rewind()
        for entry in entries:
            self._count(entry, -1)
        self.push_front(entries)
        self._missed += gap
        return self.outbox.start_fresh(base)

    def forget_end(self) -> None:
        """Whoever confirmed the end of input is not the one who listens now."""
        self.has_confirmed_end = False

    # Gaps

    def drop(self, reason: DropReason) -> None:
        """Let go of everything, and from now on only count what the peer misses."""
        self._missed += self._queued
        self._take_queue()
        self.outbox.hollow_out()
        self._other_cost = self.private_cost = self.private_messages = self.private_bytes = 0
        self.dropped_for = reason

    def miss(self, count: int) -> None:
        """So many messages that it was owed are gone from the spool."""
        self._missed += count

    def take_private(self, *, is_plain: bool) -> tuple[list[Record], Start | None]:
        """Let go of what is for this peer alone, without a gap, and return it.

        If any has a number, the stream begins afresh, with the START that is returned. What is on
        its way to a plain peer cannot be called back.
        """
        start = None
        if not is_plain and any(entry.is_private for entry in self.outbox.pending()):
            start = self.rewind()
            self.outbox.await_hearing()
        entries = self._take_queue()
        self._insert(entry for entry in entries if not entry.is_private)
        return [entry.record for entry in entries if entry.is_private], start

    @property
    def _gap(self) -> int:
        return self._missed + self.outbox.never_given + self._unread

    @property
    def unheard_gap(self) -> int:
        return 0 if self.dropped_for else self._missed + self.outbox.unheard_gap

    @property
    def can_jump(self) -> bool:
        """Whether there is a gap, and the peer has dealt with all before it."""
        has_gap = self.dropped_for is not None or self._missed > 0
        return has_gap and self.outbox.is_drained and not self.is_held

    def jump(self, backlog: Backlog | None, *, is_window: bool) -> tuple[Start, int]:
        """Announce the gap, and return its size. A dropped feed begins again with the backlog."""
        missed = self._missed
        if self.dropped_for:
            missed = max(self._gap - (backlog.unconfirmed if backlog else 0), 0)
            missed *= not is_window  # what a window on a spool lets go of is still there
            self.dropped_for, self.jumps_after_drops = None, self.jumps_after_drops + 1
            self.begin(backlog or Backlog())
        self._missed = 0
        return self.outbox.jump(missed), missed

    # The queue's books

    def _count(self, entry: Entry, sign: int) -> None:
        record = entry.record
        if entry.is_private:
            self.private_cost += sign * record.cost
            self.private_messages += sign * record.count
            self.private_bytes += sign * len(record.body)
        else:
            self._other_cost += sign * record.cost

    def _take_queue(self) -> Iterable[Entry]:
        entries, self._queue, self._queued = self._queue or (), None, 0
        for entry in entries:
            self._count(entry, -1)
        return entries

    def _insert(self, entries: Iterable[Entry]) -> None:
        new = list(entries)
        for entry in list(heapq.merge(new, self._take_queue(), key=_IN_ORDER)):
            self.append(entry)

    def push_front(self, entries: list[Entry]) -> None:
        for entry in reversed(entries):
            self.append(entry)
            assert self._queue is not None
            self._queue.rotate(1)
