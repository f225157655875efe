"""The way out: from the user's sends to the outboxes, and the waiting that bounds them.

Messages gather in one open batch. A writer seals it into a record as soon as it has nothing else to
write, so a lone message leaves at once and a stream travels in large records.

A target is a link, or None for a listener's broadcast. A broadcast goes to the outbox of every
member, and stays in the backlog until one of them has confirmed it; new members start with that.
"""

import math
from collections.abc import Iterable
from typing import Final

import trio

from ..core.outbox import Outbox
from ..wire.records import Record
from .batching import OpenBatch
from .events import Dropped, DropReason, Skipped
from .inbox import Inbox
from .state import Link
from .waking import second_look

# Messages for single peers cannot share memory as broadcasts do, so they have a joint bound.
_PRIVATE_WINDOWS: Final = 8


class Dispatcher:
    def __init__(self, inbox: Inbox, *, window: int, timeout: float) -> None:
        self._inbox = inbox
        self._window = window
        self._timeout = timeout
        self.batch = OpenBatch()
        self._backlog = Outbox()
        self._members: dict[Link, None] = {}
        self._busy: set[Link] = set()  # members with something unconfirmed
        self._full: set[Link] = set()
        self._private_cost = 0
        self._private_limit = _PRIVATE_WINDOWS * window
        self._shared = 0  # messages ever broadcast or relayed
        self._lost = Outbox()  # private messages whose peer went, for the next flush to report
        self._closed = False
        self.connected: set[Link] = set()
        self.changed = trio.lowlevel.ParkingLot()
        self.progress_at = -math.inf  # when any peer last took anything
        self.messages_sent = self.bytes_sent = 0

    # Taking messages

    def add(self, target: Link | None, items: list[bytes], size: int, *, lines: bool) -> None:
        """Add messages, or one run of lines, of `size` bytes. The caller has waited for room."""
        batch = self.batch
        if not batch.takes(target, size, lines=lines):
            self.seal()
        if not batch.size:
            for link in self.connected if target is None else (target,):
                link.wake()
        batch.add(target, items, size, lines=lines)
        if (lines and not items[-1].endswith(b"\n")) or (target is not None and target.dropped_for):
            self.seal()

    def seal(self) -> None:
        if not self.batch.size:
            return
        target, record = self.batch.target, self.batch.take()
        self.messages_sent += record.count
        self.bytes_sent += len(record.body)
        if target is None:
            record.serial = self._backlog.end
            self._backlog.append(record)
            self.share(record)
        else:
            self._address(target, record)

    def _address(self, link: Link, record: Record) -> None:
        if link.dropped_for is None:
            self.queue((link,), record)
        else:
            link.skipped += record.count
            self._report(link, link.dropped_for, record.count)
            self._lose(record)

    def _report(self, link: Link, reason: DropReason, unconfirmed: int) -> None:
        self._inbox.post(Dropped(link.peer, reason, unconfirmed, link.session is not None))

    def _lose(self, record: Record) -> None:
        if self._lost.cost < self._window:
            self._lost.append(record)

    def share(self, record: Record, *, speaker: Link | None = None) -> None:
        """Queue a record for every member but its speaker."""
        self._shared += record.count
        if speaker is not None:
            speaker.skipped -= record.count
        self.queue([link for link in self._members if link is not speaker], record)

    def queue(self, links: Iterable[Link], record: Record) -> None:
        now, private = trio.current_time(), record.is_private
        for link in links:
            outbox = link.outbox
            if not outbox.cost:
                link.progress_at, link.reprieved = now, False
                self._busy.add(link)
            outbox.append(record)
            if private or outbox.cost >= self._window:
                self._recount(link)
            link.wake()

    # Waiting for room

    def room(self, target: Link | None) -> int:
        """What the target's buffer has left for the open batch."""
        return self._window - (self._backlog if target is None else target.outbox).cost

    def has_room(self, target: Link | None) -> bool:
        if self.room(target) <= (self.batch.size if target is self.batch.target else 0):
            return False
        return not self._full if target is None else self._private_cost < self._private_limit

    def make_room(self, target: Link | None) -> float:
        """Drop the stalled peers that stand in the way. Returns when it is worth trying again."""
        self.seal()
        if target is None:
            # While the backlog is full, no peer is ahead, so dropping one would help nobody.
            return self._drop_stalled(self._full if self._backlog.cost < self._window else ())
        if target in self._full:
            return self._drop_stalled((target,))
        if self._private_cost < self._private_limit:
            return math.inf
        return self._drop_stalled(link for link in self._busy if link.charged)

    def make_room_to_relay(self, speaker: Link) -> float | None:
        """Like `make_room`, but returns None if there is room."""
        retry_at = self._drop_stalled(self._full - {speaker})
        return None if self._full <= {speaker} else retry_at

    async def wait_for_change(self, deadline: float) -> None:
        with trio.move_on_at(deadline):
            await self.changed.park()

    def _drop_stalled(self, links: Iterable[Link]) -> float:
        now, retry_at = trio.current_time(), math.inf
        for link in list(links):
            if not any(other is not link and other.is_identified for other in self.connected):
                continue  # it holds up no other peer
            later = second_look(link.progress_at + self._timeout, now)
            if later is not None and link.session and not link.reprieved:
                link.progress_at, link.reprieved = later - self._timeout, True
            if (due := link.progress_at + self._timeout) <= now:
                self.drop(link, DropReason.STALLED)
            else:
                retry_at = min(retry_at, due)
        return retry_at

    # Members

    def admit(self, link: Link) -> None:
        self._members[link] = None
        link.dropped_for = None
        for record in self._backlog.pending():
            self.queue((link,), record)

    def merge(self, stand_in: Link, *, into: Link) -> None:
        """A new link is really an old one, which has had all but its private messages."""
        self.seal()
        for record in stand_in.outbox.pending():
            if record.is_private:
                self._address(into, record)
        stand_in.session = None
        self.connected.discard(stand_in)
        self.drop(stand_in, DropReason.LEFT, quietly=True)

    def drop(self, link: Link, reason: DropReason, *, quietly: bool = False) -> None:
        """Stop keeping messages for a link."""
        if link not in self._members:
            return
        outbox = link.outbox
        if self.batch.target is link:
            self.seal()
        if outbox.unconfirmed and not quietly and (link.is_identified or outbox.private_cost):
            self._report(link, reason, outbox.unconfirmed)
            for record in outbox.pending():
                if record.is_private:
                    self._lose(record)
        del self._members[link]
        link.dropped_for, link.shared_at_drop, link.skipped = reason, self._shared, 0
        outbox.drop()
        self._recount(link)
        self.changed.unpark_all()

    def note_progress(self, link: Link) -> None:
        self.progress_at = link.progress_at = trio.current_time()
        link.reprieved = False

    def review(self, link: Link) -> bool:
        """Act on what a peer has confirmed. Returns whether it was dropped and has now rejoined."""
        self._backlog.confirm_up_to(link.outbox.reach)
        self._recount(link)
        if self.changed:
            self.changed.unpark_all()
        if not link.outbox.can_rejoin or link.gone:
            return False
        link.skipped -= self._backlog.unconfirmed  # which it will get after all
        self.settle_gap(link)
        self.admit(link)
        return True

    def settle_gap(self, link: Link) -> None:
        if missed := link.outbox.rejoin(link.skipped + self._shared - link.shared_at_drop):
            self._inbox.post(Skipped(link.peer, missed))

    def report_leftovers(self) -> None:
        """At the end, say what each member was still to get."""
        for link in self._members:
            if link.outbox.unconfirmed and link.is_identified:
                self._report(link, DropReason.CLOSED, link.outbox.unconfirmed)

    def _recount(self, link: Link) -> None:
        outbox = link.outbox
        self._private_cost += outbox.private_cost - link.charged
        link.charged = outbox.private_cost
        if outbox.cost >= self._window:
            self._full.add(link)
        else:
            self._full.discard(link)
            if not outbox.cost:
                self._busy.discard(link)

    # What is unconfirmed

    async def flush(self) -> list[Record]:
        """Wait until all that was sent so far is confirmed. Returns what never will be.

        An absent peer is waited for only if it is owed something that no other peer can confirm.
        """
        self.seal()
        backlog_end = self._backlog.end
        ends = [(link, link.outbox.end) for link in self._busy]
        while ends or self._backlog.confirmed < backlog_end:
            if ends and not _is_awaited(*ends[-1]):
                ends.pop()
            elif self._closed:
                return self.give_up()
            else:
                await self.changed.park()
        return self.take_lost()

    def give_up(self) -> list[Record]:
        """What a flush reports if it waits no longer."""
        return self.take_lost() + self.unconfirmed()

    def take_lost(self) -> list[Record]:
        lost, self._lost = self._lost, Outbox()
        return lost.pending()

    def close(self) -> None:
        self._closed = True
        self.seal()
        self.changed.unpark_all()

    def unconfirmed(self) -> list[Record]:
        """The user's own messages that a flush would wait for."""
        self.seal()
        broadcasts = self._backlog.pending()
        private = []
        for link in self._busy:
            pending = link.outbox.pending()
            private += [record for record in pending if record.is_private]
            behind = [record for record in pending if record.serial >= 0]
            if (
                link.session
                and behind
                and (not broadcasts or behind[0].serial < broadcasts[0].serial)
            ):
                broadcasts = behind
        return broadcasts + private

    @property
    def backlog_in_doubt(self) -> int:
        return self._backlog.in_doubt


def _is_awaited(link: Link, end: int) -> bool:
    outbox = link.outbox
    return outbox.confirmed < end and outbox.cost > 0 and bool(link.session or link.charged)
