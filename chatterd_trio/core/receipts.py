"""Confirmations, which come in any order and from any thread, and go out in each channel's order.

The wire can only say "all up to here". So a message counts as confirmed once all the earlier ones
of its channel are too, and no peer's or file's messages wait for another's.

To confirm is to set a mark, which needs no lock. The books follow in `take_dealt`, once for many.
"""

import operator
from collections import deque
from collections.abc import Callable, Iterator

from .delivery import Dealt, Delivery
from .inlet import Inlet
from .messages import Receipt
from .repeats import Repeats


class Marks(Receipt):
    """One for each message of a delivery, and how many of those the user has been given."""

    __slots__ = (
        "_given",
        "_kept",
        "_marks",
        "_noted",
        "_number",
        "_passing",
        "_ring",
        "delivery",
        "is_noted",
    )

    def __init__(self, delivery: Delivery, noted: "deque[Marks]", ring: Callable[[], None]) -> None:
        self.delivery: Delivery | None = delivery  # until all is confirmed: users keep messages
        self._number = delivery.record.number
        self._marks = bytearray(delivery.record.count)
        self._noted = noted
        self._ring = ring
        self._given = self._kept = 0
        self._passing: tuple[int, int, Iterator[object]] | None = None
        self.is_noted = False

    # Giving

    def open_runs(self) -> list[tuple[int, int]]:
        """From index to index, those that are neither given nor confirmed."""
        marks, runs, stop = self._marks, [], self._given
        while (start := marks.find(0, stop)) >= 0:
            if (stop := marks.find(1, start)) < 0:
                stop = len(marks)
            runs.append((start, stop))
        return runs

    def give(self, stop: int, rest: Iterator[object] | None) -> None:
        """Up to that index. With the `rest` of those, each is confirmed when the next is drawn.

        That is worked out from its length, so plain iteration spends nothing on each message.
        """
        if rest is not None:
            self._passing = stop - operator.length_hint(rest), stop, rest
        self._given = stop

    def stop_following(self) -> None:
        self._catch_up()
        self._passing = None

    def _catch_up(self) -> None:
        if (passing := self._passing) is not None:
            start, stop, rest = passing
            if (last := stop - operator.length_hint(rest) - 1) > start:
                self._marks[start:last] = b"\1" * (last - start)

    def take_back(self, count: int) -> None:
        self._given -= count

    def keep_place(self) -> None:
        self._kept = self._given

    def go_back(self) -> None:
        """To the place that was kept."""
        self._given = self._kept
        self.note()  # in case a signal came between a mark and its note

    # Confirming

    def confirm(self, number: int) -> None:
        self._marks[number - self._number] = 1
        if not self.is_noted:
            self.note()

    def note(self) -> None:
        self.is_noted = True
        self._noted.append(self)
        self._ring()

    def confirm_run(self, number: int, count: int) -> None:
        self.confirm_quietly(number, count)
        self._ring()

    def confirm_quietly(self, number: int, count: int) -> None:
        """For a caller that sees to the books itself."""
        start = number - self._number
        self._marks[start : start + count] = b"\1" * count
        if not self.is_noted:
            self.is_noted = True
            self._noted.append(self)

    def review(self) -> Delivery | None:
        self.is_noted = False  # first, so that a mark that comes too late is noted anew
        if (delivery := self.delivery) is not None:
            if self._passing is not None:
                self._catch_up()
            if (first_open := self._marks.find(0, delivery.dealt)) < 0:
                first_open, self.delivery, self._passing = len(self._marks), None, None
            delivery.deal_up_to(first_open)
        return delivery


class Receipts:
    def __init__(self, repeats: Repeats) -> None:
        self._repeats = repeats
        self._in_order: dict[Inlet, list[Delivery]] = {}
        self.noted: deque[Marks] = deque()

    def hand_over(self, delivery: Delivery, ring: Callable[[], None]) -> Marks:
        """`ring` is called, in the thread that confirms, when `take_dealt` has work."""
        self._in_order.setdefault(delivery.inlet, []).append(delivery)
        return Marks(delivery, self.noted, ring)

    def take_dealt(self) -> list[Dealt]:
        dealt: list[Dealt] = []
        for _ in range(len(self.noted)):
            if (delivery := self.noted.popleft().review()) is None:
                continue
            self._repeats.review(delivery.series)
            deliveries = self._in_order[delivery.inlet]
            for done, oldest in enumerate(deliveries):
                if count := oldest.dealt - oldest.confirmed:
                    oldest.inlet.count(-count)
                    dealt.append((oldest, count, oldest.confirm(count)))
                if oldest.dealt < oldest.record.count:
                    del deliveries[:done]
                    break
            else:
                del self._in_order[delivery.inlet]
        return dealt
