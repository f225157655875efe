"""One queue of messages and notices for the user, and the books on what they have taken.

Putting never waits, so a slow user cannot silence a connection. Peers take turns in it, and each
peer's messages and notices keep their order.
"""

import operator
from collections import deque
from collections.abc import Iterator
from typing import Final

from .delivery import Dealt, Delivery
from .events import (
    Batch,
    DialFailed,
    Dropped,
    Event,
    Finished,
    Gap,
    GaveUp,
    Incomplete,
    Message,
    Notice,
    Reconnecting,
    Rejected,
    each_message,
    new_message,
)
from .fairness import FairQueue, Lane
from .link import Link
from .peer import Peer

# Beyond these many unread notices, new ones are counted and discarded. The kinds that can recur
# for ever while nothing else happens go first.
_MAX_RECURRING: Final = 4096
_MAX_NOTICES: Final = 65536
_RECURRING: Final = (DialFailed, Reconnecting, Rejected)
_NEVER_DISCARDED: Final = (Gap, GaveUp, Incomplete)

# What the user takes at once is what a newcomer waits behind, so a crowd is served in small parts.
_BATCH_COST: Final = 1 << 20
_CROWDED_BATCH_COST: Final = 256 << 10
_BATCH_EVENTS: Final = 4096
_NO_MESSAGES: Final[Iterator[Message]] = iter(())


class Inbox:
    def __init__(self, *, has_one_order: bool) -> None:
        self._queue: FairQueue[Delivery | Notice] = FairQueue()
        self._has_one_order = has_one_order
        self._own_lane = Lane()
        self._notices = 0
        self.waiting_weight = 0
        self.discarded = 0
        self._taken: deque[Delivery] = deque()  # not yet confirmed
        # The delivery that is being taken one by one. The user draws on `messages` directly, and
        # the books catch up later, from what is left in `_rest`.
        self._current: Delivery | None = None
        self._rest: Iterator[bytes] = iter(())
        self.messages = _NO_MESSAGES
        self.is_within_batch = False

    @property
    def has_events(self) -> bool:
        return self._queue.size > 0 or (self._current is not None and self._left() > 0)

    @property
    def has_unread_drop(self) -> bool:
        return any(isinstance(item, Dropped) for item in self._queue)

    def put(self, delivery: Delivery) -> None:
        self.waiting_weight += delivery.weight
        lane = self._own_lane if self._has_one_order else delivery.link.lane
        self._queue.put(delivery, lane, delivery.weight)

    def post(self, notice: Notice, about: Link | None = None) -> None:
        limit = _MAX_RECURRING if isinstance(notice, _RECURRING) else _MAX_NOTICES
        if self._notices >= limit and not isinstance(notice, _NEVER_DISCARDED):
            self.discarded += 1
            return
        self._notices += 1
        lane = self._own_lane if about is None or self._has_one_order else about.lane
        self._queue.put(notice, lane, 0)

    # Taking. Both calls need `has_events`.

    def take(self) -> Event:
        if (message := next(self.messages, None)) is not None:
            return message
        if self._current is not None:
            self._put_current_aside()
        item = self._pop()
        if not isinstance(item, Delivery):
            return item
        item.take_up_to(1)
        self._taken.append(item)
        record, series = item.record, item.series
        if record.count == 1:
            data = record.messages()[0]
            return new_message((item.peer, series.sender, data, series.origin, record.number))
        self._current, self._rest = item, iter(record.messages())
        self.messages = each_message(
            item.peer, series.sender, self._rest, series.origin, record.number
        )
        self.is_within_batch = True
        return next(self.messages)

    def take_batch(self) -> list[Batch | Notice]:
        events: list[Batch | Notice] = []
        for item in self.pop_some(begun=self._put_current_aside()):
            if isinstance(item, Delivery):
                series, rest = item.series, item.record.after(item.taken)
                events.append(Batch(item.peer, series.sender, rest, None, series.origin))
                if not (self._taken and self._taken[-1] is item):
                    self._taken.append(item)
                item.take_up_to(item.record.count)
            else:
                events.append(item)
        return events

    def pop_some(
        self, most: int | None = None, *, begun: Delivery | None = None
    ) -> list[Delivery | Notice]:
        """As much as the user takes at once, without any books on it."""
        items: list[Delivery | Notice] = []
        cost, limit, first, most = 0, _BATCH_COST, None, most or _BATCH_EVENTS
        while (begun or self._queue.size) and cost < limit and len(items) < most:
            item, begun = begun or self._pop(), None
            items.append(item)
            if isinstance(item, Delivery):
                cost += item.weight
                if (first := first or item.link) is not item.link:
                    limit = _CROWDED_BATCH_COST
        return items

    def _pop(self) -> Delivery | Notice:
        item = self._queue.pop()
        if isinstance(item, Delivery):
            self.waiting_weight -= item.weight
        else:
            self._notices -= 1
        return item

    def _left(self) -> int:
        return operator.length_hint(self._rest)

    def _catch_up(self) -> None:
        if (item := self._current) is not None:
            item.take_up_to(item.record.count - self._left())
            if item.taken > item.confirmed and not (self._taken and self._taken[-1] is item):
                self._taken.append(item)

    def _put_current_aside(self) -> Delivery | None:
        """Returns it, if it has messages left."""
        if (item := self._current) is None:
            return None
        self._catch_up()
        self._current, self._rest, self.messages = None, iter(()), _NO_MESSAGES
        self.is_within_batch = False
        return item if item.taken < item.record.count else None

    # Confirming

    def confirm(self, limit: int | None = None) -> list[Dealt]:
        """Confirm what was taken, or only the oldest `limit` messages of it."""
        if self._current is not None:
            self._catch_up()
        dealt = []
        while self._taken and limit != 0:
            item = self._taken[0]
            count = item.taken - item.confirmed
            if limit is not None:
                count = min(count, limit)
                limit -= count
            dealt.append((item, count, item.confirm(count)))
            if item.confirmed == item.taken:
                self._taken.popleft()
        return dealt

    def confirm_passed(self) -> list[Dealt]:
        """Confirm what the user has gone past by drawing on `messages`."""
        if (item := self._current) is None:
            return []
        return self.confirm(max(item.record.count - self._left() - 1 - item.confirmed, 0))

    def discard_unconfirmable(self) -> None:
        """Forget what can no longer be confirmed. Its senders keep it for whoever comes next."""
        cut_short: set[Peer] = set()
        unwanted: set[int] = set()
        if self._current is not None and self._current.is_credited:
            cut_short |= {item.peer for item in [self._put_current_aside()] if item}
        for item in self._queue:
            if isinstance(item, Delivery) and item.is_credited:
                cut_short.add(item.peer)
                unwanted.add(id(item))
            elif isinstance(item, Finished) and item.peer in cut_short:
                unwanted.add(id(item))
        self._queue.discard(unwanted)
