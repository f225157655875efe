"""One queue of messages, requests and notices for the user.

Putting never waits, so a slow user cannot silence a connection. Peers take turns in it, and what
comes from each keeps its order.
"""

from typing import Final

from .delivery import Delivery, RequestBatch
from .events import (
    DialFailed,
    Dropped,
    Gap,
    GaveUp,
    Incomplete,
    Linked,
    Notice,
    Reconnecting,
    Rejected,
)
from .fairness import FairQueue, Lane
from .link import Link

# Beyond these many unread notices, new ones are counted and discarded. The kinds that can recur
# for ever while nothing else happens go first.
_MAX_RECURRING: Final = 4096
_MAX_NOTICES: Final = 65536
_RECURRING: Final = (DialFailed, Reconnecting, Rejected)
_NEVER_DISCARDED: Final = (Gap, GaveUp, Incomplete)

# What the user takes at once is what a newcomer waits behind, so a crowd is served in small parts.
_BATCH_COST: Final = 1 << 20
_CROWDED_BATCH_COST: Final = 256 << 10
BATCH_EVENTS: Final = 4096
# Behind a room the order is fixed, so only this much may wait here ahead of a new speaker.
AHEAD_OF_USER: Final = 1 << 20

Item = Delivery | RequestBatch | Notice


class Inbox:
    def __init__(self, *, has_one_order: bool) -> None:
        self._queue: FairQueue[Item] = FairQueue()
        self._has_one_order = has_one_order
        self._own_lane = Lane()
        self._notices = 0
        self.dial_failure: str | None = None  # the last, unless there has been a link since
        self.size = self.waiting_weight = self.discarded = self.drops = 0

    def put(self, item: Delivery | RequestBatch) -> None:
        self.size += 1
        self.waiting_weight += item.weight
        lane = self._own_lane if self._has_one_order else item.link.lane
        self._queue.put(item, lane, item.weight)

    def post(self, notice: Notice, about: Link | None = None) -> None:
        self.drops += isinstance(notice, Dropped)
        if isinstance(notice, DialFailed | Linked):
            self.dial_failure = notice.reason if isinstance(notice, DialFailed) else None
        limit = _MAX_RECURRING if isinstance(notice, _RECURRING) else _MAX_NOTICES
        if self._notices >= limit and not isinstance(notice, _NEVER_DISCARDED):
            self.discarded += 1
            return
        self.size += 1
        self._notices += 1
        lane = self._own_lane if about is None or self._has_one_order else about.lane
        self._queue.put(notice, lane, 0)

    def pop_some(self, most: int) -> list[Item]:
        """As much as the user takes at once."""
        items: list[Item] = []
        cost, limit, first = 0, _BATCH_COST, None
        while self.size and cost < limit and len(items) < most:
            self.size -= 1
            items.append(item := self._queue.pop())
            if isinstance(item, (Delivery, RequestBatch)):
                cost += item.weight
                if (first := first or item.link) is not item.link:
                    limit = _CROWDED_BATCH_COST
            else:
                self._notices -= 1
        self.waiting_weight -= cost
        return items

    def pop_requests(self) -> list[RequestBatch]:
        found = [item for item in self._queue if isinstance(item, RequestBatch)]
        self._queue.discard(set(map(id, found)))
        self.size -= len(found)
        self.waiting_weight -= sum(each.weight for each in found)
        return found
