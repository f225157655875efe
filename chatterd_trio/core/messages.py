"""Messages, as the user is given them: one by one, or in batches."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

import attrs

from ..wire import records
from .peer import Peer


class Origin(NamedTuple):
    """Where messages were numbered: one process's sends to one target, or one file that it read."""

    id: bytes = b""
    source: str | None = None
    said_at: float | None = None


class Receipt:
    """The way back to a sender. This one is for a message that no endpoint has given."""

    __slots__ = ()
    is_request = is_cancelled = False

    def confirm(self, number: int) -> None:
        """The message of that number has been dealt with."""

    def confirm_run(self, number: int, count: int) -> None:
        """So many have, from that number on."""


_NO_RECEIPT: Final = Receipt()


class Message(NamedTuple):  # which is the quickest frozen object to make
    """`sender` is the peer's name, or in a room the speaker's. It compares by its first three."""

    peer: Peer
    sender: str
    data: bytes
    origin: Origin = Origin()
    number: int = 0
    receipt: Receipt = _NO_RECEIPT

    @property
    def text(self) -> str:
        """Its data as UTF-8, with U+FFFD for what is not."""
        return self.data.decode(errors="replace")

    @property
    def id(self) -> str:
        """The same for every repeat of this message, and for no other message."""
        return f"{self.origin.id.hex()}-{self.number}"

    @property
    def source(self) -> str | None:
        """The name of the followed file that it is a line of."""
        return self.origin.source

    @property
    def said_at(self) -> float | None:
        """If it is from a room's history, the `time.time()` at which the room passed it on."""
        return self.origin.said_at

    @property
    def is_request(self) -> bool:
        """Whether its sender waits for what the handler returns."""
        return self.receipt.is_request

    @property
    def is_cancelled(self) -> bool:
        """Whether it is a request whose sender waits no more. A thread's handler may then stop."""
        return self.receipt.is_cancelled

    def confirm(self) -> None:
        """It has been dealt with. Any task or thread may call this, in any order."""
        self.receipt.confirm(self.number)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and self[:3] == other[:3]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self[:3])

    def __repr__(self) -> str:
        return f"Message(peer={self.peer!r}, sender={self.sender!r}, data={self.data!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return Message, self[:5]  # a receipt is of no use in another process


new_message = functools.partial(tuple.__new__, Message)


def each_message(
    peer: Peer, sender: str, data: Iterable[bytes], origin: Origin, number: int, receipt: Receipt
) -> Iterator[Message]:
    """Each is made as it is taken: thousands at once would keep the garbage collector busy."""
    same = itertools.repeat
    fields = same(peer), same(sender), data, same(origin), itertools.count(number), same(receipt)
    return map(new_message, zip(*fields, strict=False))


@attrs.frozen
class Batch:
    """Consecutive messages from one sender, as `receive_batch` gives them."""

    peer: Peer
    sender: str
    _record: records.Record = attrs.field(repr=False)
    _receipt: Receipt = attrs.field(default=_NO_RECEIPT, repr=False, eq=False)
    origin: Origin = attrs.field(default=Origin(), repr=False)

    def __len__(self) -> int:
        return self._record.count

    @property
    def number(self) -> int:
        """That of its first message, within its origin."""
        return self._record.number

    @property
    def source(self) -> str | None:
        """The name of the followed file that these are lines of."""
        return self.origin.source

    @property
    def said_at(self) -> float | None:
        """See Message.said_at."""
        return self.origin.said_at

    @property
    def messages(self) -> list[bytes]:
        """The data of each."""
        return self._record.messages()

    @property
    def raw(self) -> bytes:
        """Lines exactly as they were given to `send_lines`; any other message followed by LF."""
        return self._record.raw()

    @property
    def is_lines(self) -> bool:
        """Whether splitting `raw` at LF or CRLF gives `messages`."""
        return self._record.kind == records.LINES

    def each(self) -> Iterator[Message]:
        """Its messages, as iterating over the endpoint would have given them."""
        fields = self.peer, self.sender, self.messages, self.origin, self.number, self._receipt
        return each_message(*fields)

    def confirm(self) -> None:
        """All have been dealt with. Any task or thread may call this, in any order."""
        self._receipt.confirm_run(self.number, len(self))

    def __reduce__(self) -> tuple[object, ...]:
        return Batch, (self.peer, self.sender, self._record, _NO_RECEIPT, self.origin)
