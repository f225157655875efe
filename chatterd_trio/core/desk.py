"""What has left the inbox, and the user has not taken yet.

It touches nothing else in the core. So the thread that takes from it need not be the one that adds.
"""

import itertools
import operator
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Final, cast

from .delivery import Delivery
from .events import Dropped, Event, Finished, Notice
from .messages import Batch, Message, each_message, new_message
from .peer import Peer
from .receipts import Marks

Paper = Marks | list[Message] | Notice  # the list is one of requests

_NONE: Final[Iterator[Message]] = iter(())
_NUMBER: Final = operator.attrgetter("number")
_RECEIPT: Final = operator.attrgetter("receipt")


class Desk:
    def __init__(self) -> None:
        self.papers: deque[Paper] = deque()
        self.begun = _NONE  # the messages of a paper that is being taken one by one
        self._rest: Iterator[object] = _NONE  # what those are made from, which knows its length
        self._followed: Marks | None = None  # which counts from `_rest` what has been passed
        self.has_begun = False  # it may be True when none are left
        self.drops_read = 0
        self._confirms_itself = True
        # What was last taken, while it is ours to confirm: one message, or runs of them.
        self._last: Message | None = None
        self._runs: deque[tuple[Marks, int, int]] = deque()
        self._is_serving = self._is_closed = False
        self._put_back: list[Message] = []
        self._cut_short: set[Peer] = set()

    def leave_confirming_to_user(self) -> None:
        self._confirms_itself = False

    def add(self, paper: Paper) -> None:
        self.papers.append(paper)

    @property
    def size(self) -> int:
        """In papers, and messages of the one that is begun."""
        return len(self.papers) + (self.has_begun and operator.length_hint(self._rest))

    # Taking. First call `confirm_taken`.

    def take(self) -> Event | None:
        event = next(self.begun, None) or self._open_next()
        if type(event) is Message and self._confirms_itself and not self._is_serving:
            self._last = event
        return event

    def step(self) -> Message | None:
        """The short way from one of the `begun` to the next. It confirms by itself."""
        if (message := next(self.begun, None)) is None:
            return None
        if (followed := self._followed) is not None:
            self._last = message
            if not followed.is_noted:
                followed.note()
        elif self._confirms_itself:
            if (last := self._last) is not None:
                last.confirm()
            self._last = message
        return message

    def _open_next(self) -> Event | None:
        if self.has_begun:
            self._begin([])
        if isinstance(paper := self._next_paper(), Marks):
            assert paper.delivery is not None
            peer, record, series = paper.delivery.peer, paper.delivery.record, paper.delivery.series
            data, sender, origin = record.messages(), series.sender, series.origin
            if record.count == 1:
                return new_message((peer, sender, data[0], origin, record.number, paper))
            self._rest = rest = iter(data)
            self.begun = each_message(peer, sender, rest, origin, record.number, paper)
            self.has_begun = True
            if self._confirms_itself and not self._is_serving:
                self._followed = paper
                paper.follow(rest)
        elif not isinstance(paper, list):
            return paper
        elif len(paper) == 1:
            return paper[0]
        else:
            self._begin(paper)
        return next(self.begun, None)

    def _begin(self, messages: Iterable[Message]) -> None:
        self._stop_following()
        kept = list(messages)
        self._rest = self.begun = iter(kept)
        self.has_begun = bool(kept)

    def _stop_following(self) -> None:
        """Before anything is drawn that the user is not given."""
        followed, self._followed = self._followed, None
        if followed is not None:
            followed.follow(None)

    def take_batches(self) -> list[Batch | Notice]:
        events: list[Batch | Notice] = []
        if self.has_begun:
            self._stop_following()
            for receipt, same in itertools.groupby(self.begun, _RECEIPT):
                numbers = enumerate(message.number for message in same)
                for _, run in itertools.groupby(numbers, lambda pair: pair[1] - pair[0]):
                    (_, first), *rest = run
                    if receipt.delivery is not None:  # or a handler confirmed it before it failed
                        events.append(self._batch(receipt, first, len(rest) + 1))
            self._begin([])
        while paper := self._next_paper():
            assert not isinstance(paper, list)
            events.append(self._batch(paper) if isinstance(paper, Marks) else paper)
        return events

    def _batch(self, marks: Marks, number: int = 0, count: int = 0) -> Batch:
        delivery = cast(Delivery, marks.delivery)
        record, series = delivery.record, delivery.series
        if count:
            record = record.after(number - record.number).before(count)
        if self._confirms_itself:
            self._runs.append((marks, record.number, record.count))
        return Batch(delivery.peer, series.sender, record, marks, series.origin)

    def _next_paper(self) -> Paper | None:
        while self.papers:
            paper = self.papers.popleft()
            if isinstance(paper, Marks):
                if not (self._is_closed and self._is_lost(paper)):
                    return paper
            elif isinstance(paper, list):
                if self._is_serving:
                    return paper
            elif not (isinstance(paper, Finished) and paper.peer in self._cut_short):
                self.drops_read += isinstance(paper, Dropped)
                return paper
        return None

    def put_back(self, message: Message) -> None:
        """It was not dealt with, and is given again when serving has ended. From any thread."""
        self._put_back.append(message)

    def pass_over(self, notice: Notice) -> None:
        """It was taken, and the user has not seen it."""
        self.drops_read -= isinstance(notice, Dropped)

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
            marks, number, size = runs.popleft()
            if count is not None:
                if count < size:
                    runs.appendleft((marks, number + count, size - count))
                    size = count
                count -= size
            marks.confirm_quietly(number, size)
        return has_any

    # Serving, and the end

    def begin_serving(self) -> None:
        """Until its end, requests are given too, and all confirming is left to the taker."""
        self.confirm_taken()
        self._stop_following()
        self._is_serving = True

    def end_serving(self) -> None:
        self._is_serving = False
        again, self._put_back = sorted(self._put_back, key=_NUMBER), []
        self._begin(each for each in (*again, *self.begun) if not each.is_request)
        if self._is_closed:
            self.close()

    def close(self) -> None:
        """Give nothing that can no longer be confirmed. Its sender keeps it for the next."""
        self._is_closed = True
        self._begin(each for each in self.begun if not self._is_lost(each.receipt))

    def _is_lost(self, receipt: object) -> bool:
        delivery = receipt.delivery if isinstance(receipt, Marks) else None
        if delivery is None or not delivery.is_credited:
            return False
        self._cut_short.add(delivery.peer)
        return True
