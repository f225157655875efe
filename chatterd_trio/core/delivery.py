"""A record on its way to the user, and the run of numbered messages that it belongs to."""

from collections.abc import Callable
from typing import Final

from ..wire.records import Record
from .inlet import Inlet
from .link import Link
from .messages import Message, Origin

_MESSAGE_WEIGHT: Final = 32  # in turns, a message counts so many bytes more, as for its prefix
_REQUEST_WEIGHT: Final = 256


class Delivery:
    """One that came in MSG frames is not `credited`. `cost` is what it frees in the end."""

    __slots__ = (
        "confirmed",
        "cost",
        "dealt",
        "inlet",
        "is_credited",
        "link",
        "peer",
        "record",
        "series",
        "weight",
    )

    def __init__(
        self,
        link: Link,
        inlet: Inlet,
        series: "Series",
        record: Record,
        cost: int,
        is_credited: bool,
    ) -> None:
        self.link = link
        self.peer = link.peer
        self.inlet = inlet
        self.series = series
        self.record = record
        self.cost = cost
        self.is_credited = is_credited
        # So many of its first messages. One is confirmed when all its inlet's earlier ones are too.
        self.dealt = self.confirmed = 0
        self.weight = record.cost + _MESSAGE_WEIGHT * record.count

    def deal_up_to(self, dealt: int) -> None:
        self.dealt = dealt

    def confirm(self, count: int) -> int:
        """Returns the cost that is freed."""
        self.confirmed = confirmed = self.confirmed + count
        return self.cost if confirmed == self.record.count else 0


class RequestBatch:
    """Requests that came together. Until `hand_over` they count against their channel's credit."""

    __slots__ = ("_free", "_size", "link", "messages", "weight")

    def __init__(
        self, link: Link, messages: list[Message], size: int, free: Callable[[int], bool]
    ) -> None:
        self.link = link
        self.messages = messages
        self._size = size
        self._free = free
        self.weight = size + _REQUEST_WEIGHT * len(messages)

    def hand_over(self) -> bool:
        """Returns whether the peer should hear of it soon."""
        return self._free(self._size)


Dealt = tuple[Delivery, int, int]  # so many of its messages were confirmed, which frees so much


class Series:
    """Of one sender's messages from one origin, we have had all from `low` up to `high`."""

    __slots__ = ("high", "low", "origin", "outstanding", "sender")

    def __init__(self, sender: str, origin: Origin, low: int, high: int) -> None:
        self.sender = sender
        self.origin = origin
        self.low, self.high = low, high
        self.outstanding: list[Delivery] = []

    @property
    def dealt(self) -> int:
        """The user has dealt with all below this number."""
        if not self.outstanding:
            return self.high
        return self.outstanding[0].record.number + self.outstanding[0].dealt

    def add(self, delivery: Delivery) -> None:
        """Its messages are beyond `high`."""
        record, outstanding = delivery.record, self.outstanding
        if record.number != self.high:
            self.low = record.number
        self.high = record.number + record.count
        if outstanding and outstanding[-1].link is not delivery.link:
            delivery.link.lane.follow(outstanding[-1].link.lane)
        outstanding.append(delivery)

    def pass_over(self, record: Record) -> None:
        """Its messages have come by another way."""
        if record.number == self.high:
            self.high += record.count

    def review(self) -> None:
        outstanding = self.outstanding
        while outstanding and outstanding[0].dealt == outstanding[0].record.count:
            del outstanding[0]
