"""From the user's sends to the members' feeds.

Messages gather in one open batch, which is sealed into a record as soon as a connection has nothing
else to write. So a lone message leaves at once, and a stream travels in large records.

A target is a link, or None for a listener's broadcast.
"""

from ..wire.records import Record
from .batching import OpenBatch
from .link import Link
from .members import Members


class Outgoing:
    def __init__(self, members: Members) -> None:
        self._members = members
        self.batch = OpenBatch()
        self.messages = self.bytes = 0  # sealed so far

    def add(
        self, target: Link | None, items: list[bytes], size: int, now: float, *, lines: bool
    ) -> None:
        """Add messages, or one run of lines, of `size` bytes. The caller has waited for space."""
        batch = self.batch
        if batch.size and not batch.takes(target, size, lines=lines):
            self.seal(now)
        batch.add(target, items, size, lines=lines)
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
        if is_awaited:
            self.seal(now)

    def seal(self, now: float) -> None:
        if not self.batch.size:
            return
        target, record = self.batch.target, self.batch.take()
        self.messages += record.count
        self.bytes += len(record.body)
        if target is None:
            self._members.broadcast(record, now)
        else:
            self._members.address(target, record, now)

    def relay(self, record: Record, speaker: Link, now: float) -> None:
        self.seal(now)  # what the listener said earlier goes first
        self._members.relay(record, speaker, now)
