"""Our own user's way into the room. Its messages are confirmed when JetStream has them."""

import math

from ...wire.frames import to_bytes
from ...wire.records import Record
from ..backpressure import Obstacle, StorePressure
from ..flush import Flush
from ..link import Link, LinkPhase
from ..losses import Unconfirmed
from ..members import Members
from ..outgoing import Outgoing
from ..store import Basis
from .hearers import Hearers
from .speaking import Said, Speaking


class BrokerOutgoing(Outgoing):
    def __init__(self, basis: Basis, speaking: Speaking, hearers: Hearers) -> None:
        super().__init__(basis.members, basis.id, None)
        self._id, self._name = basis.id, to_bytes(basis.terms.name)
        self._speaking = speaking
        self._hearers = hearers
        self.confirmed = self.confirmed_bytes = 0
        self.progress_at = -math.inf

    def add(
        self, target: Link | None, items: list[bytes], size: int, now: float, *, lines: bool
    ) -> None:
        if target is not None:
            raise ValueError("a room on NATS takes messages for all alone, so leave out `to`")
        super().add(target, items, size, now, lines=lines)

    def seal_if_awaited(self, now: float) -> None:
        """The open batch grows until JetStream is free for it."""

    def _hand_on(self, target: Link | None, record: Record, said_at: float) -> None:
        self._speaking.add(Said(record.spoken_by(self._name), self._id))

    def note_stored(self, record: Record, now: float) -> None:
        self.confirmed += record.count
        self.confirmed_bytes += len(record.body)
        if self.confirmed == self.messages:  # a table that was cut is a little longer than it was
            self.confirmed_bytes = self.bytes
        self.progress_at = now

    def unconfirmed(self) -> list[Record]:
        return self._speaking.waiting(self._id)

    def flush(self, *, to_end: bool) -> Flush:
        return _Flush(self, self._members, to_end=to_end)

    def _count_unconfirmed(self) -> tuple[int, int]:
        return self.messages - self.confirmed, max(self.bytes - self.confirmed_bytes, 0)

    def holding(self, link: Link, now: float) -> tuple[int, float | None]:
        return self._hearers.holding(link)


class _Flush:
    """The end of input is for our own members alone, and is awaited from each that is linked."""

    def __init__(self, outgoing: BrokerOutgoing, members: Members, *, to_end: bool) -> None:
        self._outgoing = outgoing
        self._members = members
        self._to_end = to_end
        self._mark = outgoing.messages

    def is_done(self) -> bool:
        awaited = (
            link
            for link in (self._members.connected if self._to_end else ())
            if link.phase is not LinkPhase.RETIRED and not link.peer.guest
        )
        is_stored = self._outgoing.confirmed >= self._mark
        return is_stored and all(link.feed.has_confirmed_end for link in awaited)

    def progress_at(self) -> float:
        links = self._members.connected if self._outgoing.confirmed >= self._mark else ()
        return max([self._outgoing.progress_at, *(link.progress_at for link in links)])

    def conclude(self) -> Unconfirmed | None:
        if self.is_done():
            return None
        left = self._outgoing.unconfirmed()
        return Unconfirmed({None: left} if left else {})


class BrokerPressure(StorePressure):
    def __init__(self, basis: Basis, outgoing: BrokerOutgoing) -> None:
        super().__init__(basis.terms, basis.members, outgoing)
        self._own = outgoing
        self._limit = basis.terms.buffer_bytes

    def free_bytes(self, target: Link | None) -> int:
        return self._limit - (self._own.bytes - self._own.confirmed_bytes)

    def make_space(self, obstacle: Obstacle, target: Link | None, now: float) -> float:
        self._own.seal(now)
        return math.inf
