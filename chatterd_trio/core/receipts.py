"""Confirmations by hand, which come in any order and go out in each channel's own.

The wire can only say "all up to here". So a message counts as confirmed once all the earlier ones
of its channel are too, and no peer's or file's messages wait for another's.
"""

from collections import deque

from .delivery import Dealt, Delivery
from .inlet import Inlet


class Receipts:
    def __init__(self) -> None:
        # For each delivery that was handed over, a mark for each message that has been confirmed.
        self._marks: dict[Delivery, bytearray] = {}
        self._in_order: dict[Inlet, deque[Delivery]] = {}

    def hand_over(self, delivery: Delivery) -> None:
        self._marks[delivery] = bytearray(delivery.record.count)
        self._in_order.setdefault(delivery.inlet, deque()).append(delivery)

    def confirm(self, delivery: Delivery, start: int, stop: int) -> list[Dealt]:
        """Confirm its messages from `start` up to `stop`. To do so twice changes nothing."""
        if (marks := self._marks.get(delivery)) is None:
            return []
        marks[start:stop] = b"\1" * (stop - start)
        first_open = marks.find(0, delivery.dealt)
        delivery.deal_up_to(len(marks) if first_open < 0 else first_open)
        deliveries, dealt = self._in_order[delivery.inlet], []
        while deliveries:
            oldest = deliveries[0]
            if count := oldest.dealt - oldest.confirmed:
                dealt.append((oldest, count, oldest.confirm(count)))
            if oldest.dealt < oldest.record.count:
                return dealt
            del self._marks[deliveries.popleft()]
        del self._in_order[delivery.inlet]
        return dealt
