"""The way in: one queue of messages and notices for the user, and the confirming of what they took.

Putting never waits, so a slow user cannot silence a connection. Messages from chatterd-trio peers
are bounded by the credit that those were given. MSG frames know no credit; they count as `loose`,
and a reader that brings them waits for `room`.
"""

from collections import deque
from collections.abc import Iterator
from typing import Final

import trio

from ..core.intake import Intake
from ..wire.records import Record
from .events import (
    Batch,
    DialFailed,
    Event,
    Finished,
    Gap,
    GaveUp,
    Message,
    Notice,
    Reconnecting,
    Rejected,
    each_message,
)
from .state import Peer
from .waking import Wakeup

# Beyond these many unread notices, new ones are counted and discarded. The kinds that can recur
# for ever while nothing else happens go first.
_MAX_RECURRING: Final = 4096
_MAX_NOTICES: Final = 65536

_MAX_OVERFILL: Final = 64 << 20
_BATCH_COST: Final = 2 << 20
_BATCH_EVENTS: Final = 4096
_NO_MESSAGES: Final[Iterator[Message]] = iter(())


class Delivery:
    """A record on its way to the user. `intake` is None for loose messages."""

    __slots__ = ("confirmed", "intake", "peer", "record", "sender", "taken")

    def __init__(self, peer: Peer, sender: str, record: Record, intake: Intake | None) -> None:
        self.peer = peer
        self.sender = sender
        self.record = record
        self.intake = intake
        self.taken = self.confirmed = 0


class Inbox:
    def __init__(self, window: int) -> None:
        self._window = window
        self.queue: deque[Delivery | Notice] = deque()
        self._notices = 0
        self._messages = _NO_MESSAGES  # those of the delivery that is being taken one by one
        self._taken: deque[Delivery] = deque()  # not yet confirmed
        self.arrival = Wakeup()
        self.loose = 0
        self.room = trio.lowlevel.ParkingLot()
        self.discarded = 0

    @property
    def is_full(self) -> bool:
        return self.loose >= self._window

    @property
    def is_overfull(self) -> bool:
        """Each reader stops only after a read, so peers that come and go could add for ever."""
        return self.loose >= self._window + _MAX_OVERFILL

    def put(self, delivery: Delivery) -> None:
        self.queue.append(delivery)
        self.arrival.set()

    def post(self, notice: Notice) -> None:
        recurring = isinstance(notice, DialFailed | Reconnecting | Rejected)
        if self._notices >= (_MAX_RECURRING if recurring else _MAX_NOTICES) and not isinstance(
            notice, Gap | GaveUp
        ):
            self.discarded += 1
            return
        self._notices += 1
        self.queue.append(notice)
        self.arrival.set()

    def take(self) -> Event:
        item = self.queue[0]
        if not isinstance(item, Delivery):
            self.queue.popleft()
            self._notices -= 1
            return item
        if not item.taken:
            self._messages = each_message(item.peer, item.sender, item.record.messages())
        message = next(self._messages)
        item.taken += 1
        if item.taken == item.record.count:
            self.queue.popleft()
            self._messages = _NO_MESSAGES
        self._taken.append(item)
        return message

    def take_batch(self) -> list[Batch | Notice]:
        events: list[Batch | Notice] = []
        cost = 0
        while self.queue and cost < _BATCH_COST and len(events) < _BATCH_EVENTS:
            item = self.queue.popleft()
            if isinstance(item, Delivery):
                events.append(Batch(item.peer, item.sender, item.record.after(item.taken)))
                item.taken = item.record.count
                self._taken.append(item)
                cost += item.record.cost
            else:
                self._notices -= 1
                events.append(item)
        return events

    def confirm(self, limit: int | None = None) -> None:
        """Confirm what was taken, or only the oldest `limit` messages of it."""
        while self._taken:
            item = self._taken[0]
            count = item.taken - item.confirmed
            if limit is not None:
                count = min(count, limit)
                limit -= count
            item.confirmed += count
            freed = item.record.cost if item.confirmed == item.record.count else 0
            if item.intake is not None:
                item.intake.dealt_with(count, freed)
            elif freed:
                self.loose -= freed
                self.room.unpark_all()
            if item.confirmed < item.taken:
                return
            self._taken.popleft()

    def forget_taken(self) -> None:
        """What was taken and is not confirmed yet never will be."""
        self._taken.clear()

    def discard_unconfirmable(self) -> None:
        """Forget what can no longer be confirmed. Its senders keep it for whoever comes next."""
        cut_short: set[Peer] = set()
        for item in [self.queue.popleft() for _ in range(len(self.queue))]:
            if isinstance(item, Delivery) and item.intake is not None:
                cut_short.add(item.peer)
            elif not (isinstance(item, Finished) and item.peer in cut_short):
                self.queue.append(item)
