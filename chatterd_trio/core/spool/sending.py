"""The way into a spool: what stands in for `Outgoing`, `Backpressure` and a flush in memory."""

import math
import sys
from typing import Final

from ...wire import records
from ...wire.records import Record
from ..backpressure import Obstacle, StorePressure
from ..flush import Flush
from ..link import Link, LinkPhase
from ..losses import Unconfirmed
from ..members import Members
from ..numbering import Numbering
from ..outgoing import Outgoing
from ..terms import Terms
from .dispatch import Dispatch
from .stored_log import Kind, Place, StoredLog

_MAX_UNSTORED: Final = 8 << 20
_MAX_NUMBERINGS: Final = 65536
# Beyond its limit a spool has a reserve, for the files that have nothing in it.
_RESERVE_PART: Final = 16
_MIN_RESERVE: Final = 8 << 20
_FROM_RESERVE: Final = 256 << 10


class SpooledOutgoing(Outgoing):
    def __init__(
        self, members: Members, seed: bytes, spool: Dispatch, *, has_one_peer: bool
    ) -> None:
        super().__init__(members, seed, None)
        self._seed = seed
        self._spool = spool
        self._has_one_peer = has_one_peer
        self._numberings: dict[str, Numbering] = {}
        self._origins = self._reported_losses = 0

    def seal_if_awaited(self, now: float) -> None:
        """The open batch grows until the store is free for it."""

    def _hand_on(self, target: Link | None, record: Record, said_at: float) -> None:
        self._spool.append(None if self._has_one_peer else target, "", record, said_at)

    def add_source(self, source: str, lines: bytes, now: float) -> None:
        numberings = self._numberings
        if (numbering := numberings.pop(source, None)) is None:
            self._origins += 1
            numbering = Numbering(self._seed + self._origins.to_bytes(8))
        numberings[source] = numbering
        if len(numberings) > _MAX_NUMBERINGS:
            del numberings[next(iter(numberings))]
        record = numbering.tag(records.of_lines(lines))
        self.messages += record.count
        self.bytes += len(lines)
        self._spool.append(None, source, record, now)

    def relay(self, record: Record, speaker: Link | None, now: float) -> None:
        if record.count and speaker is not None:
            self.seal(now)
            self._spool.relay(record, speaker, now)
        else:
            super().relay(record, speaker, now)

    @property
    def given(self) -> int:
        return self._spool.logs.last_order

    @property
    def kept(self) -> int:
        return self._spool.logs.stored_order

    def flush(self, *, to_end: bool) -> Flush:
        return _Flush(self, self._spool, self._members, to_end=to_end)

    def take_losses(self) -> int:
        before, self._reported_losses = self._reported_losses, self._spool.readers.lost
        return self._spool.readers.lost - before

    def confirmed(self, log: StoredLog) -> Place:
        """By some peer, and by every linked one."""
        place = log.heard
        if log.kind is Kind.OWN and Place(log.first) != place:
            for link in self._members.connected:
                reader = self._spool.readers.by_link.get(link)
                cursor = reader.cursor_in(log) if reader and reader.holds else None
                if cursor is not None and link.phase is not LinkPhase.RETIRED:
                    place = min(place, cursor.confirmed)
        return place

    def _count_unconfirmed(self) -> tuple[int, int]:
        logs = (log for log in self._spool.logs.filled if log.kind is not Kind.ROOM)
        counts = [log.since(self.confirmed(log)) for log in logs]
        return sum(each[0] for each in counts), sum(each[1] for each in counts)

    def holding(self, link: Link, now: float) -> tuple[int, float | None]:
        if self.batch.target in (None, link):
            self.seal(now)
        return self._spool.holding(link)


class _Flush:
    """A peer that is away is waited for, however it went, if it is owed what no other can take."""

    def __init__(
        self, outgoing: SpooledOutgoing, spool: Dispatch, members: Members, *, to_end: bool
    ) -> None:
        self._outgoing = outgoing
        self._spool = spool
        self._members = members
        self._to_end = to_end
        logs = (log for log in spool.logs.filled if log.kind is not Kind.ROOM)
        self._marks = [(log, log.end.messages) for log in logs]
        self._awaited = self._marks.copy()  # at the last look through all

    def _left(self, log: StoredLog, mark: int) -> int:
        if log.id not in self._spool.logs.by_id:
            return 0
        return max(mark - self._outgoing.confirmed(log).messages, 0)

    def is_done(self) -> bool:
        marks, members = self._awaited, self._members
        while marks and not self._left(*marks[-1]):
            marks.pop()
        if not marks:  # again, since peers may have come meanwhile
            marks += [each for each in self._marks if self._left(*each)]
        if marks or not self._to_end:
            return not marks
        awaited = (link for link in members.all if link in members.connected or link.peer.once)
        return members.end_is_heard and all(
            link.feed.has_confirmed_end or link.phase is LinkPhase.RETIRED for link in awaited
        )

    def progress_at(self) -> float:
        return max((link.progress_at for link in self._members.connected), default=-math.inf)

    def conclude(self) -> Unconfirmed | None:
        is_done, lost = self.is_done(), self._outgoing.take_losses()
        spooled = sum(self._left(*each) for each in self._marks)
        return None if is_done and not lost else Unconfirmed({}, lost, spooled)


class SpoolPressure(StorePressure):
    def __init__(
        self, terms: Terms, members: Members, outgoing: Outgoing, spool: Dispatch, limit: int
    ) -> None:
        super().__init__(terms, members, outgoing)
        self._spool = spool
        self._limit = limit

    def free_bytes(self, target: Link | None) -> int:
        logs = self._spool.logs
        return min(self._limit - logs.cost, _MAX_UNSTORED - logs.unstored_cost)

    @property
    def is_full(self) -> bool:
        return self._spool.logs.cost + self._outgoing.batch.size >= self._limit

    def lift_limit(self) -> None:
        self._limit = sys.maxsize

    def source_space(self, source: str) -> int:
        """A file that cannot be written at the far end fills the spool, and stops no other."""
        logs = self._spool.logs
        log = logs.shared.get((Kind.OWN, source))
        free = self._limit - logs.cost
        if free <= 0 and (log is None or not log.cost):
            free = min(free + max(self._limit // _RESERVE_PART, _MIN_RESERVE), _FROM_RESERVE)
        return min(free, _MAX_UNSTORED - logs.unstored_cost)

    def make_space(self, obstacle: Obstacle, target: Link | None, now: float) -> float:
        self._outgoing.seal(now)
        self._has_waiting_broadcast = True
        return self._make_spool_space(now)

    def _make_spool_space(self, now: float) -> float:
        while self.is_full:
            if (due := self._spool.make_space(now)) > now:
                return due
        return math.inf

    @property
    def has_shared_space(self) -> bool:
        return self.free_bytes(None) > 0 and super().has_shared_space

    def make_shared_space(self, now: float) -> float:
        return min(self._make_spool_space(now), super().make_shared_space(now))
