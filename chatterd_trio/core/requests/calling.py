"""Our requests. One that is still waiting for space has not left, and so cannot have run."""

import enum
import itertools
from collections import OrderedDict
from typing import Final, Protocol

from ...wire.channels import ChannelKind, Opening
from ...wire.frames import ProtocolError
from ...wire.requests import DONE, FAILED, MAX_REQUESTS, REFUSED, Splitter
from ..agenda import Agenda
from ..channels.channel import Channel
from ..link import Link
from ..numbering import new_origin
from .request import write

_READ: Final = 1 << 20


class Outcome(enum.Enum):
    DONE = enum.auto()
    FAILED = enum.auto()  # its handler raised
    REFUSED = enum.auto()
    LOST = enum.auto()  # with its channel or its handler, so nothing is known
    UNSENT = enum.auto()  # its channel went first, so it may be made again


_OUTCOMES: Final = {DONE: Outcome.DONE, FAILED: Outcome.FAILED, REFUSED: Outcome.REFUSED}


class Waiter(Protocol):
    def wake(self) -> None: ...


class Call:
    __slots__ = ("body", "line", "number", "outcome", "waiter")

    def __init__(self, line: "_RequestChannel", body: bytes, waiter: Waiter) -> None:
        self.line = line
        self.body = body  # the request, and in the end the answer or the reason why there is none
        self.waiter = waiter  # for the runtime
        self.number = -1
        self.outcome: Outcome | None = None

    def leave(self, number: int) -> None:
        self.number, self.body = number, b""

    def end(self, outcome: Outcome, body: bytes) -> None:
        self.outcome, self.body = outcome, body


class _RequestChannel:
    def __init__(self, link: Link, channel: Channel) -> None:
        self.link = link
        self.channel = channel
        self.splitter = Splitter()
        self.waiting: OrderedDict[Call, None] = OrderedDict()
        self.unanswered: dict[int, Call] = {}
        self._numbers = itertools.count()

    @property
    def has_space(self) -> bool:
        return self.channel.sending.space > 0 and len(self.unanswered) < MAX_REQUESTS

    def send(self, call: Call) -> None:
        self.unanswered[number := next(self._numbers)] = call
        write(self.link, self.channel, number, DONE, call.body)
        call.leave(number)


class Calling:
    def __init__(self, agenda: Agenda) -> None:
        self._agenda = agenda
        self._current: dict[Link, _RequestChannel] = {}
        self._lines: dict[Channel, _RequestChannel] = {}
        self._opened = 0
        self.ended: list[Call] = []

    def take_ended(self) -> list[Call]:
        ended, self.ended = self.ended, []
        return ended

    def begin(self, link: Link, body: bytes, waiter: Waiter) -> Call:
        """The link's trunk must be connected."""
        if (line := self._current.get(link)) is None or line.channel.failure:
            self._opened += 1
            origin = new_origin(link.secret + self._opened.to_bytes(8))
            channel = link.trunk.open(Opening(ChannelKind.REQUESTS, origin=origin))
            self._current[link] = self._lines[channel] = line = _RequestChannel(link, channel)
        call = Call(line, body, waiter)
        if line.waiting or not line.has_space:
            line.waiting[call] = None
        else:
            line.send(call)
            self._agenda.write(link)
        return call

    def cancel(self, call: Call) -> None:
        line = call.line
        if call.number < 0:
            line.waiting.pop(call, None)
        elif call.outcome is None and not line.channel.failure:
            line.link.trunk.open(
                Opening(ChannelKind.CANCEL, "", line.channel.opening.origin, call.number)
            )
            self._agenda.write(line.link)

    def attend(self, channel: Channel, now: float) -> None:
        """Something has happened to it. Answers that came before a reset still count."""
        if (line := self._lines.get(channel)) is None:
            return
        trunk, receiving = line.link.trunk, channel.receiving
        try:
            while receiving.has_bytes:
                trunk.deal(channel, len(data := receiving.take(_READ)), now)
                self._read(line, data)
        except ProtocolError as error:
            trunk.reset(channel, str(error))
        if receiving.has_end or channel.is_unread:
            trunk.reset(channel, "requests have no end")
        if channel.failure or channel.is_over:
            self._close(line, channel.failure or "the peer has left")
        while line.waiting and line.has_space and trunk.is_connected:
            line.send(line.waiting.popitem(last=False)[0])
        if trunk.has_output:
            self._agenda.write(line.link)

    def _read(self, line: _RequestChannel, data: bytes) -> None:
        for number, outcome, body in line.splitter.feed(data):
            if (call := line.unanswered.pop(number, None)) is None:
                raise ProtocolError("it answered what was not asked")
            call.end(_OUTCOMES.get(outcome, Outcome.LOST), body)
            self.ended.append(call)

    def close(self, now: float) -> None:
        for channel, line in list(self._lines.items()):
            line.link.trunk.reset(channel, "the endpoint has closed")
            self.attend(channel, now)

    def _close(self, line: _RequestChannel, why: str) -> None:
        line.link.trunk.discard(line.channel, 0)
        del self._lines[line.channel]
        if self._current.get(line.link) is line:
            del self._current[line.link]
        for call in line.unanswered.values():
            call.end(Outcome.LOST, why.encode(errors="replace"))
        for call in line.waiting:
            call.end(Outcome.UNSENT, b"")
        self.ended += [*line.unanswered.values(), *line.waiting]
        line.waiting.clear()
