"""Confirmations by hand, which come in any order and go out in each peer's own.

The wire can only say "all up to here". So a message counts as confirmed once all of that peer's
earlier ones are too, and no peer's messages wait for another's.
"""

from collections import deque

from .inbox import Dealt, Delivery
from .link import Link


class Receipts:
    def __init__(self) -> None:
        # For each delivery that was handed over, a mark for each message that has been confirmed.
        self._marks: dict[Delivery, bytearray] = {}
        self._in_order: dict[Link, deque[Delivery]] = {}

    def hand_over(self, delivery: Delivery) -> None:
        self._marks[delivery] = bytearray(delivery.record.count)
        self._in_order.setdefault(delivery.link, deque()).append(delivery)

    def confirm(self, delivery: Delivery, start: int, stop: int) -> list[Dealt]:
        """Confirm its messages from `start` up to `stop`. To do so twice changes nothing."""
        if (marks := self._marks.get(delivery)) is None:
            return []
        marks[start:stop] = b"\1" * (stop - start)
        deliveries, dealt = self._in_order[delivery.link], []
        while deliveries:
            oldest = deliveries[0]
            unconfirmed = self._marks[oldest].find(0, oldest.confirmed)
            if (
                count := (oldest.record.count if unconfirmed < 0 else unconfirmed)
                - oldest.confirmed
            ):
                dealt.append((oldest, count, oldest.confirm(count)))
            if unconfirmed >= 0:
                return dealt
            del self._marks[deliveries.popleft()]
        del self._in_order[delivery.link]
        return dealt
