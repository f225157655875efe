"""A peer's request while it is with us, and the channel that it came on."""

from collections import deque
from typing import Final

from ...wire.requests import REFUSED, Splitter, encode_header
from ..channels.channel import Channel
from ..channels.commons import Commons
from ..link import Link
from ..messages import Message, Receipt

_JOINED_BELOW: Final = 32 << 10  # a longer body is not worth a copy
_WORTH_A_GRANT: Final = 4096


def write(link: Link, channel: Channel, number: int, outcome: int, body: bytes) -> None:
    header = encode_header(number, outcome, len(body))
    if len(body) < _JOINED_BELOW:
        link.trunk.write(channel, header + body)
    else:
        link.trunk.write(channel, header)
        link.trunk.write(channel, body)


class Caller:
    """One peer, and the channel that its requests come on."""

    def __init__(self, link: Link, channel: Channel, commons: Commons[Channel]) -> None:
        self.link = link
        self.channel = channel
        self._commons = commons
        self.splitter = Splitter()
        self.open: dict[int, Request] = {}
        self.deferred: list[Message] = []  # until the peer has taken more of our answers
        self.cancelled_early: set[int] = set()
        self.next_number = 0
        self.in_inbox = self._freed = 0  # bytes

    def note_arrival(self, requests: int, size: int) -> None:
        self.next_number += requests
        self.in_inbox += size

    def free(self, size: int) -> bool:
        """Returns whether the peer should hear of it soon."""
        self.in_inbox -= size
        self._freed += size
        if is_due := self._freed >= _WORTH_A_GRANT or self.channel.failure is not None:
            self._commons.stir(self.channel)
        return is_due

    def take_freed(self) -> int:
        freed, self._freed = self._freed, 0
        return freed

    def take_unfinished(self) -> int:
        splitter, self.splitter = self.splitter, Splitter()
        return splitter.unfinished

    def take_deferred(self) -> list[Message]:
        deferred, self.deferred = self.deferred, []
        return deferred


Answer = tuple["Request", int, bytes] | Message  # a message is one that is deferred


class Request(Receipt):
    """Like `Marks`, it may be dealt with in any thread. The core finds out from `answers`."""

    __slots__ = ("_answers", "caller", "has_begun", "is_cancelled", "number")
    is_request = True

    def __init__(self, caller: Caller, number: int, answers: deque[Answer]) -> None:
        self.caller = caller
        self.number = number
        self._answers = answers
        self.has_begun = self.is_cancelled = False

    def cancel(self) -> None:
        self.is_cancelled = True

    def begin(self, message: Message) -> bool:
        """Returns whether a handler is to run now. If so, `answer` must follow."""
        if self.is_cancelled:
            self.answer(REFUSED, b"it was cancelled")
        elif self.caller.channel.sending.is_clogged:
            self._answers.append(message)
        else:
            self.has_begun = True
        return self.has_begun

    def answer(self, outcome: int, body: bytes) -> None:
        self._answers.append((self, outcome, body))
