"""What has left the inbox, and the user has not taken yet.

It touches nothing else in the core, so the thread that takes from it need not be the one that adds.
A signal handler may raise in the taker, so an item leaves the queue only as it is handed on.
"""

import operator
from collections import deque
from collections.abc import Iterator
from typing import Final, cast

from .events import Dropped, Event, Finished, Notice
from .messages import Batch, Message, each_message, new_message
from .peer import Peer
from .receipts import Marks

Item = Marks | list[Message] | Notice  # the list is one of requests

_NONE: Final[Iterator[Message]] = iter(())
_MANY_SERVED: Final = 16


class Desk:
    def __init__(self) -> None:
        self.items: deque[Item] = deque()
        self.begun = _NONE  # the messages of an item that is being taken one by one
        self.has_begun = False  # it may be True when none are left
        self._rest: Iterator[object] = _NONE  # what those are made from, which knows its length
        self._marks: Marks | None = None  # theirs
        self.drops_read = 0
        self._is_manual = self._is_serving = self._is_closed = False
        self._confirms_itself = True
        # What was last taken, while it is ours to confirm: one message, or runs of them.
        self._last: Message | None = None
        self._runs: deque[tuple[Marks, int, int]] = deque()
        self._served: list[Marks] = []  # which may have messages whose handlers have not returned
        self._prune_at = _MANY_SERVED
        self._cut_short: set[Peer] = set()

    def leave_confirming_to_user(self) -> None:
        self._is_manual, self._confirms_itself = True, False

    def add(self, item: Item) -> None:
        self.items.append(item)

    @property
    def size(self) -> int:
        """In items, and messages of the one that is begun."""
        return len(self.items) + (self.has_begun and operator.length_hint(self._rest))

    # Taking. Before all but `step`, call `confirm_taken`.

    def step(self) -> Message | None:
        """The short way from one of the `begun` to the next."""
        for message in self.begun:
            if self._confirms_itself:
                self._last = message
                if (marks := self._marks) is not None and not marks.is_noted:
                    marks.note()
            return message
        return None

    def take(self) -> Event | None:
        while (item := None if self.has_begun and self._has_rest() else self._peek()) is not None:
            if isinstance(item, Marks):
                if (message := self._open(item)) is not None:
                    return message
            elif isinstance(item, list):
                self._rest = self.begun = iter(item)
                self.has_begun = True
                del self.items[0]
            else:
                return self._take_notice(item)
        for message in self.begun:
            if self._confirms_itself:
                self._last = message
            return message
        return None

    def _has_rest(self) -> bool:
        if operator.length_hint(self._rest):
            return True
        self._drop_begun()
        return False

    def _open(self, marks: Marks) -> Message | None:
        """Returns its message if it has only one."""
        if self._is_serving:
            self._note_served(marks)
        delivery, runs = marks.delivery, marks.open_runs()
        if delivery is None or not runs:
            del self.items[0]
            return None
        record, sender, origin = delivery.record, delivery.series.sender, delivery.series.origin
        data, (start, stop) = record.messages(), runs[0]
        if record.count == 1:
            message = new_message((delivery.peer, sender, data[0], origin, record.number, marks))
            self._last = message if self._confirms_itself else None
            del self.items[0]
            return message
        rest = iter(data[start:stop] if stop - start < len(data) else data)
        begun = each_message(delivery.peer, sender, rest, origin, record.number + start, marks)
        marks.give(stop, rest if self._confirms_itself else None)
        self._rest, self.begun, self._marks, self.has_begun = rest, begun, marks, True
        if len(runs) == 1:
            del self.items[0]
        return None

    def take_batches(self) -> list[Batch | Notice]:
        events: list[Batch | Notice] = []
        self._put_begun_back()
        while (item := self._peek()) is not None:
            assert not isinstance(item, list)
            if not isinstance(item, Marks):
                events.append(self._take_notice(item))
                continue
            if (delivery := item.delivery) is not None:
                peer, series = delivery.peer, delivery.series
                for start, stop in item.open_runs():
                    record = delivery.record.after(start).before(stop - start)
                    events.append(Batch(peer, series.sender, record, item, series.origin))
                    if self._confirms_itself:
                        self._runs.append((item, record.number, record.count))
            del self.items[0]
        return events

    def _peek(self) -> Item | None:
        while self.items:
            item = self.items[0]
            if isinstance(item, Marks):
                if not (self._is_closed and self._is_lost(item)):
                    return item
            elif isinstance(item, list):
                if self._is_serving:
                    return item
            elif not (isinstance(item, Finished) and item.peer in self._cut_short):
                return item
            del self.items[0]
        return None

    def _take_notice(self, notice: Notice) -> Notice:
        self.drops_read += isinstance(notice, Dropped)
        del self.items[0]
        return notice

    def pass_over(self, notice: Notice) -> None:
        """It was taken, and the user has not seen it."""
        self.drops_read -= isinstance(notice, Dropped)

    def _drop_begun(self) -> None:
        if (marks := self._marks) is not None:
            marks.stop_following()
        self.begun = self._rest = _NONE
        self._marks, self.has_begun = None, False

    def _put_begun_back(self) -> None:
        if (marks := self._marks) is not None and (left := operator.length_hint(self._rest)):
            marks.stop_following()
            marks.take_back(left)
            self._put_first(marks)
        self._drop_begun()

    def _put_first(self, marks: Marks) -> None:
        if not (self.items and self.items[0] is marks):
            self.items.appendleft(marks)

    # Confirming

    def confirm_taken(self, count: int | None = None) -> bool:
        """All, or the oldest `count`. Returns whether the books have anything to follow."""
        if count == 0:
            return False
        if (last := self._last) is not None:
            cast(Marks, last.receipt).confirm_quietly(last.number, 1)
            self._last = None
            return True
        has_any = bool(runs := self._runs)
        while runs and count != 0:
            marks, number, size = runs[0]
            part = size if count is None else min(size, count)
            marks.confirm_quietly(number, part)
            if part < size:
                runs[0] = marks, number + part, size - part
            else:
                del runs[0]
            count = None if count is None else count - part
        return has_any

    # Serving, and the end

    def begin_serving(self) -> None:
        """Until its end, requests are given too, and all confirming is left to the taker."""
        self.confirm_taken()
        self._put_begun_back()
        self._is_serving, self._confirms_itself = True, False

    def _note_served(self, marks: Marks) -> None:
        if len(self._served) >= self._prune_at:
            self._served = [each for each in self._served if each.delivery is not None]
            self._prune_at = 2 * len(self._served) + _MANY_SERVED
        if not (self._served and self._served[-1] is marks):
            marks.keep_place()
            self._served.append(marks)

    def end_serving(self) -> None:
        """Whatever was served and is not confirmed is given again, however its handler ended."""
        if self._is_serving:
            self._drop_begun()
            while self._served:
                if (marks := self._served.pop()).delivery is not None:
                    marks.go_back()
                    self._put_first(marks)
            self._is_serving, self._confirms_itself = False, not self._is_manual

    def close(self) -> None:
        """Give nothing that can no longer be confirmed. Its sender keeps it for the next."""
        self._is_closed = True
        marks = self._marks
        if marks is not None and operator.length_hint(self._rest) and self._is_lost(marks):
            self._drop_begun()

    def _is_lost(self, marks: Marks) -> bool:
        if (delivery := marks.delivery) is None or not delivery.is_credited:
            return False
        self._cut_short.add(delivery.peer)
        return True
