"""The peers' requests. Each gets just one answer, even if it is cancelled or nobody serves.

Credit bounds those that wait for a handler. And none begins while its peer is far behind with the
answers, which bounds those.
"""

from collections import deque
from typing import Final, cast

from ...wire.frames import ProtocolError
from ...wire.requests import HEADER_SIZE, MAX_REQUESTS, REFUSED
from ..agenda import Agenda
from ..channels.channel import Channel
from ..channels.commons import Commons
from ..delivery import Asks
from ..inbox import Inbox
from ..link import Link
from ..messages import Message, Origin, new_message
from .request import Answer, Counter, Request, write

_READ: Final = 256 << 10
_NOT_SERVED: Final = b"it serves no requests"


class Answering:
    def __init__(self, commons: Commons[Channel], inbox: Inbox, agenda: Agenda) -> None:
        self._commons = commons
        self._inbox = inbox
        self._agenda = agenda
        self._counters: dict[Channel, Counter] = {}
        self._current: dict[Link, Counter] = {}
        self._is_serving = self._is_undecided = False
        self.answers: deque[Answer] = deque()
        self.cancelled: list[Request] = []  # for whoever runs their handlers

    @property
    def unsent(self) -> list[int]:
        """For each linked peer that is owed answers, the bytes that have not left."""
        linked = (each.channel for link, each in self._current.items() if link.trunk.is_connected)
        return [size for each in linked if (size := each.sending.queued - each.sending.sent)]

    def take_cancelled(self) -> list[Request]:
        cancelled, self.cancelled = self.cancelled, []
        return cancelled

    def put_off_refusing(self) -> None:
        """Leave requests unread until `decide`, for a user who has had no time to begin serving."""
        self._is_undecided = True

    def decide(self) -> None:
        self._is_undecided = False
        for channel in self._counters:
            self._commons.stir(channel)

    def begin_serving(self) -> None:
        self._is_serving = True
        self.decide()

    def end_serving(self) -> None:
        """Every handler has ended, so whatever has no answer never ran."""
        self._is_serving = False
        self.write_answers()
        for asks in self._inbox.pop_requests():
            asks.hand_over()
        for counter in self._counters.values():
            counter.take_deferred()
            self._commons.stir(counter.channel)
            for request in counter.open.values():
                request.cancel()
                request.answer(REFUSED, _NOT_SERVED)
        self.cancelled = []

    # What peers say

    def open(self, link: Link, channel: Channel) -> None:
        if earlier := self._current.get(link):
            link.trunk.reset(earlier.channel, "a later channel of requests has replaced it")
        self._counters[channel] = self._current[link] = Counter(link, channel, self._commons)

    def cancel(self, link: Link, channel: Channel) -> None:
        """A cancellation has its own channel, so that it waits behind no request."""
        number = channel.opening.number
        link.trunk.reset(channel, "")
        if (counter := self._current.get(link)) is None:
            return
        if request := counter.open.get(number):
            self._cancel(request)
        elif 0 <= number - counter.next_number < MAX_REQUESTS:
            counter.cancelled_early.add(number)

    def _cancel(self, request: Request) -> None:
        if not request.is_cancelled:
            request.cancel()
            self.cancelled.append(request)

    def attend(self, channel: Channel, now: float) -> None:
        """Something has happened to it."""
        if (counter := self._counters.get(channel)) is None:
            return
        link, trunk, receiving = counter.link, counter.link.trunk, channel.receiving
        if counter.deferred and not channel.sending.is_clogged:
            self._inbox.put(Asks(link, counter.take_deferred(), 0, counter.free))
        may_read = not (self._is_undecided or channel.failure or channel.sending.is_clogged)
        try:
            while may_read and receiving.has_bytes:
                self._read(counter, receiving.take(_READ), now)
        except ProtocolError as error:
            trunk.reset(channel, str(error))
        if receiving.has_end or channel.is_unread:
            trunk.reset(channel, "requests have no end")
        unfinished = counter.splitter.unfinished
        if freed := counter.take_freed():
            trunk.deal(channel, freed, now, unfinished=unfinished)
        if channel.failure or channel.is_over:
            self._close(counter)
        elif unfinished or not receiving.credit:
            trunk.grant_to_finish(channel, unfinished, is_idle=may_read and not counter.in_inbox)
        if trunk.has_output:
            self._agenda.write(link)

    def _read(self, counter: Counter, data: bytes, now: float) -> None:
        channel, peer, first = counter.channel, counter.link.peer, counter.next_number
        if not (whole := counter.splitter.feed(data)):
            return counter.link.trunk.gather(channel, len(data), now)
        self._commons.end_overdraft(channel)
        name, origin, messages, size = peer.name, Origin(channel.opening.origin), [], 0
        for number, _, body in whole:
            counter.open[number] = request = Request(counter, number, self.answers)
            messages.append(new_message((peer, name, body, origin, number, request)))
            size += len(body) + HEADER_SIZE
        counter.count(len(whole), size)
        if len(counter.open) > MAX_REQUESTS or whole[-1][0] + 1 != first + len(whole):
            counter.free(size)
            raise ProtocolError("it sent too many requests, or sent them out of turn")
        if early := counter.cancelled_early:
            for number in [each for each in early if each < counter.next_number]:
                early.remove(number)
                if number in counter.open:
                    counter.open[number].cancel()
        if self._is_serving:
            return self._inbox.put(Asks(counter.link, messages, size, counter.free))
        counter.free(size)
        for message in messages:
            cast(Request, message.receipt).answer(REFUSED, _NOT_SERVED)

    def _close(self, counter: Counter) -> None:
        counter.link.trunk.discard(counter.channel, counter.take_unfinished())
        for request in counter.open.values():
            self._cancel(request)
        counter.open.clear()
        counter.take_deferred()
        if self._current.get(counter.link) is counter:
            del self._current[counter.link]
        if not counter.in_inbox:
            del self._counters[counter.channel]

    # What handlers say

    def write_answers(self) -> None:
        for _ in range(len(self.answers)):
            answer = self.answers.popleft()
            if isinstance(answer, Message):
                counter = cast(Request, answer.receipt).counter
                if answer.number in counter.open:
                    counter.deferred.append(answer)
                    self._commons.stir(counter.channel)
                continue
            request, outcome, body = answer
            counter = request.counter
            if counter.open.pop(request.number, None) and not counter.channel.failure:
                write(counter.link, counter.channel, request.number, outcome, body)
                self._agenda.write(counter.link)
