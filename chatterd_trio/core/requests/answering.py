"""The peers' requests. Each gets just one answer, even if it is cancelled or nobody serves.

Credit bounds those that wait for a handler. And none begins while its peer is far behind with the
answers, which bounds those.
"""

from collections import deque
from typing import Final, cast

from ...wire.frames import ProtocolError
from ...wire.requests import HEADER_SIZE, MAX_REQUESTS, REFUSED, STOPPED
from ..agenda import Agenda
from ..channels.channel import Channel
from ..channels.commons import Commons
from ..delivery import RequestBatch
from ..inbox import Inbox
from ..link import Link
from ..messages import Message, Origin, new_message
from .request import Answer, Caller, Request, write

_READ: Final = 256 << 10
_STOPPED: Final = b"it has stopped serving"
_NOT_SERVED: Final = b"it serves no requests"


class Answering:
    def __init__(self, commons: Commons[Channel], inbox: Inbox, agenda: Agenda) -> None:
        self._commons = commons
        self._inbox = inbox
        self._agenda = agenda
        self._callers: dict[Channel, Caller] = {}
        self._current: dict[Link, Caller] = {}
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
        for channel in self._callers:
            self._commons.stir(channel)

    def begin_serving(self) -> None:
        self._is_serving = True
        self.decide()

    def end_serving(self) -> None:
        """Whatever has no answer gets one."""
        self._is_serving = False
        self.write_answers()
        for asks in self._inbox.pop_requests():
            asks.hand_over()
        for caller in self._callers.values():
            caller.take_deferred()
            self._commons.stir(caller.channel)
            for request in caller.open.values():
                request.cancel()
                if request.has_begun:
                    request.answer(STOPPED, _STOPPED)
                else:
                    request.answer(REFUSED, _NOT_SERVED)
        self.cancelled = []

    # What peers say

    def open(self, link: Link, channel: Channel) -> None:
        if earlier := self._current.get(link):
            link.trunk.reset(earlier.channel, "a later channel of requests has replaced it")
        self._callers[channel] = self._current[link] = Caller(link, channel, self._commons)

    def cancel(self, link: Link, channel: Channel) -> None:
        """A cancellation has its own channel, so that it waits behind no request."""
        number = channel.opening.number
        link.trunk.reset(channel, "")
        caller = self._current.get(link)
        if caller is None or caller.channel.opening.origin != channel.opening.origin:
            return
        if request := caller.open.get(number):
            self._cancel(request)
        elif 0 <= number - caller.next_number < MAX_REQUESTS:
            caller.cancelled_early.add(number)

    def _cancel(self, request: Request) -> None:
        if not request.is_cancelled:
            request.cancel()
            self.cancelled.append(request)

    def attend(self, channel: Channel, now: float) -> None:
        """Something has happened to it."""
        if (caller := self._callers.get(channel)) is None:
            return
        link, trunk, receiving = caller.link, caller.link.trunk, channel.receiving
        if caller.deferred and not channel.sending.is_clogged:
            self._inbox.put(RequestBatch(link, caller.take_deferred(), 0, caller.free))
        may_read = not (self._is_undecided or channel.failure or channel.sending.is_clogged)
        try:
            while may_read and receiving.has_bytes:
                self._read(caller, receiving.take(_READ), now)
        except ProtocolError as error:
            trunk.reset(channel, str(error))
        if receiving.has_end or channel.is_unread:
            trunk.reset(channel, "requests have no end")
        unfinished = caller.splitter.unfinished
        if freed := caller.take_freed():
            trunk.deal(channel, freed, now, unfinished=unfinished)
        if channel.failure or channel.is_over:
            self._close(caller)
        elif unfinished or not receiving.credit:
            trunk.grant_to_finish(channel, unfinished, is_idle=may_read and not caller.in_inbox)
        if trunk.has_output:
            self._agenda.write(link)

    def _read(self, caller: Caller, data: bytes, now: float) -> None:
        channel, peer, first = caller.channel, caller.link.peer, caller.next_number
        if not (whole := caller.splitter.feed(data)):
            return caller.link.trunk.gather(channel, len(data), now)
        self._commons.end_overdraft(channel)
        name, origin, messages, size = peer.name, Origin(channel.opening.origin), [], 0
        for number, _, body in whole:
            caller.open[number] = request = Request(caller, number, self.answers)
            messages.append(new_message((peer, name, body, origin, number, request)))
            size += len(body) + HEADER_SIZE
        caller.note_arrival(len(whole), size)
        if len(caller.open) > MAX_REQUESTS or whole[-1][0] + 1 != first + len(whole):
            caller.free(size)
            raise ProtocolError("it sent too many requests, or sent them out of turn")
        if early := caller.cancelled_early:
            for number in [each for each in early if each < caller.next_number]:
                early.remove(number)
                if number in caller.open:
                    caller.open[number].cancel()
        if self._is_serving:
            return self._inbox.put(RequestBatch(caller.link, messages, size, caller.free))
        caller.free(size)
        for message in messages:
            cast(Request, message.receipt).answer(REFUSED, _NOT_SERVED)

    def _close(self, caller: Caller) -> None:
        caller.link.trunk.discard(caller.channel, caller.take_unfinished())
        for request in caller.open.values():
            self._cancel(request)
        caller.open.clear()
        caller.take_deferred()
        if self._current.get(caller.link) is caller:
            del self._current[caller.link]
        if not caller.in_inbox:
            del self._callers[caller.channel]

    # What handlers say

    def write_answers(self) -> None:
        for _ in range(len(self.answers)):
            answer = self.answers.popleft()
            if isinstance(answer, Message):
                caller = cast(Request, answer.receipt).caller
                if answer.number in caller.open:
                    caller.deferred.append(answer)
                    self._commons.stir(caller.channel)
                continue
            request, outcome, body = answer
            caller = request.caller
            if caller.open.pop(request.number, None) and not caller.channel.failure:
                write(caller.link, caller.channel, request.number, outcome, body)
                self._agenda.write(caller.link)
