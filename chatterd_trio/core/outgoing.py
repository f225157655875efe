"""From the user's sends to the members' feeds.

Messages gather in one open batch, which is sealed into a record as soon as a connection has nothing
else to write. So a lone message leaves at once, and a stream travels in large records.

A target is a link, or None for a listener's broadcast.
"""

from ..wire.records import PER_MESSAGE, Record
from .batching import OpenBatch
from .flush import Flush, MemoryFlush, slowest_member
from .gathering import Gathering
from .link import Link
from .members import Members
from .numbering import Numbering


class Outgoing:
    def __init__(self, members: Members, seed: bytes, gathering: Gathering | None) -> None:
        self._gathering = gathering
        self._members = members
        self._broadcasts = Numbering(seed)
        self.batch = OpenBatch()
        self.messages = self.bytes = 0  # sealed so far

    def add(
        self, target: Link | None, items: list[bytes], size: int, now: float, *, lines: bool
    ) -> None:
        """Add messages, or one run of lines, of `size` bytes. The caller has waited for space."""
        batch = self.batch
        if batch.size and not batch.takes(target, size, lines=lines):
            self.seal(now)
        batch.add(target, items, size, now, lines=lines)
        if lines and not items[-1].endswith(b"\n"):
            self.seal(now)

    def seal_if_awaited(self, now: float) -> None:
        """Behind a backlog, or with nobody to write to, the open batch is left to grow."""
        target = self.batch.target
        if target is None:
            is_awaited = bool(self._members.audience)
        elif target in self._members.connected and not target.feed.has_unsent:
            is_awaited = True
        else:
            is_awaited = bool(target.heir or target.feed.dropped_for)
        if is_awaited and not (self._gathering and self._gathering.must_wait(self.batch.size, now)):
            self.seal(now)

    def seal(self, now: float) -> None:
        if not self.batch.size:
            return
        target, record = self.batch.target, self.batch.take()
        (target.numbering if target else self._broadcasts).tag(record)
        self.messages += record.count
        self.bytes += len(record.body)
        self._hand_on(target, record, self.batch.opened_at)
        if self._gathering:
            self._gathering.note_sent(now)

    def _hand_on(self, target: Link | None, record: Record, said_at: float) -> None:
        if target is None:
            self._members.broadcast(record, said_at)
        else:
            self._members.address(target, record, said_at)

    def relay(self, record: Record, speaker: Link | None, now: float) -> None:
        self.seal(now)  # what the listener said earlier goes first
        self._members.relay(record, speaker, now)

    @property
    def given(self) -> int:
        """A mark for all that has been sealed or relayed so far."""
        return 0

    @property
    def kept(self) -> int:
        """The mark up to which that is as safe as we can make it."""
        return 0

    def flush(self, *, to_end: bool) -> Flush:
        return MemoryFlush(self._members, to_end=to_end)

    # Counting. It takes one step for each peer, and no more.

    def count(self, now: float) -> dict[str, int]:
        """The fields of `Statistics` about the user's own messages."""
        if self.batch.is_lines:  # which are counted only by sealing
            self.seal(now)
        batched = len(self.batch)
        batched_bytes = self.batch.size - (PER_MESSAGE - 1) * batched
        messages, size = self._count_unconfirmed()
        return {
            "messages_sent": self.messages + batched,
            "bytes_sent": self.bytes + batched_bytes,
            "unconfirmed_messages": messages + batched,
            "unconfirmed_bytes": size + batched_bytes,
        }

    def _count_unconfirmed(self) -> tuple[int, int]:
        members = self._members
        backlog, slowest = members.backlog, slowest_member(members)
        messages = backlog.end - (slowest.feed.confirmed_serial if slowest else backlog.confirmed)
        size = backlog.end_bytes
        size -= slowest.feed.confirmed_offset if slowest else backlog.confirmed_bytes
        for feed in (link.feed for link in members.owed if link.heir is None):
            messages += feed.private_messages
            size += feed.private_bytes
            if (oldest := feed.outbox.oldest) is not None and oldest.is_private:
                messages -= feed.outbox.confirmed_of_oldest
                size -= oldest.offset_after(feed.outbox.confirmed_of_oldest)
        return messages, size

    def holding(self, link: Link, now: float) -> tuple[int, float | None]:
        """The messages that the peer has not confirmed, and when the oldest of them was sent."""
        if self.batch.target in (None, link):
            self.seal(now)
        if not (count := link.feed.unconfirmed):
            return 0, None
        return count, oldest.at if (oldest := link.feed.oldest) else None
