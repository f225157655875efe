"""What an endpoint reports. Every event is frozen, and all times are in seconds."""

import enum
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Final, NamedTuple

import attrs

from ..clock_changes import Suspended, WallStepped
from ..wire import records
from .peer import Peer

Confirm = Callable[[int, int], None]  # the messages of a batch from one index up to another

_NOT_MANUAL: Final = 'only an endpoint with confirm="manual" lets a message or a batch be confirmed'


class Reason(enum.StrEnum):
    """Why a connection ended."""

    TIMED_OUT = enum.auto()  # the deadline ran out; the detail says what came before
    HUNG_UP = enum.auto()  # EOF or a reset, with fast_redial
    FINISHED = enum.auto()  # the peer left after the end of its input
    REPLACED = enum.auto()  # the peer came back on another connection
    PROTOCOL_ERROR = enum.auto()
    REFUSED = enum.auto()  # the listener would not take it
    CLOSED = enum.auto()  # by us


class DropReason(enum.StrEnum):
    """Why a listener stopped keeping messages for a peer."""

    STALLED = enum.auto()
    EXPIRED = enum.auto()
    LEFT = enum.auto()
    CLOSED = enum.auto()  # the listener itself


class Change(enum.StrEnum):
    PRESENT = enum.auto()
    JOINED = enum.auto()
    LEFT = enum.auto()
    TIMED_OUT = enum.auto()


class Origin(NamedTuple):
    """Where messages were numbered: one process's sends to one target, or one file that it read."""

    id: bytes = b""
    source: str | None = None


class Message(NamedTuple):  # which is the quickest frozen object to make
    """`sender` is the peer's name, or in a room the speaker's. It compares by its first three."""

    peer: Peer
    sender: str
    data: bytes
    origin: Origin = Origin()
    number: int = 0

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

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple) and self[:3] == other[:3]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self[:3])

    def __repr__(self) -> str:
        return f"Message(peer={self.peer!r}, sender={self.sender!r}, data={self.data!r})"

    def confirm(self) -> None:
        """With `confirm="manual"`: it has been dealt with. Any task or thread may call this."""
        raise RuntimeError(_NOT_MANUAL)


class _MessageToConfirm(Message):
    _confirm: Confirm
    _index: int

    def confirm(self) -> None:
        self._confirm(self._index, self._index + 1)


new_message = functools.partial(tuple.__new__, Message)


def each_message(
    peer: Peer, sender: str, messages: Iterable[bytes], origin: Origin, number: int
) -> Iterator[Message]:
    same = itertools.repeat
    fields = same(peer), same(sender), messages, same(origin), itertools.count(number)
    return map(new_message, zip(*fields, strict=False))


@attrs.frozen
class Batch:
    """Consecutive messages from one sender, as `receive_batch` gives them."""

    peer: Peer
    sender: str
    _record: records.Record = attrs.field(repr=False)
    _confirm: Confirm | None = attrs.field(default=None, repr=False, eq=False)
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
    def messages(self) -> list[bytes]:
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
        if self._confirm is None:
            return each_message(self.peer, self.sender, self.messages, self.origin, self.number)
        return map(self._to_confirm, itertools.count(), self.messages)

    def _to_confirm(self, index: int, data: bytes) -> Message:
        assert self._confirm is not None
        message = _MessageToConfirm(self.peer, self.sender, data, self.origin, self.number + index)
        message._confirm, message._index = self._confirm, index
        return message

    def _after(self, skipped: int) -> "Batch":
        def confirm_rest(start: int, stop: int) -> None:
            assert self._confirm is not None
            self._confirm(skipped + start, skipped + stop)

        return Batch(self.peer, self.sender, self._record.after(skipped), confirm_rest, self.origin)

    def confirm(self) -> None:
        """With `confirm="manual"`: all have been dealt with. Any task or thread may call this."""
        if self._confirm is None:
            raise RuntimeError(_NOT_MANUAL)
        self._confirm(0, len(self))


@attrs.frozen
class Listening:
    address: str


@attrs.frozen
class Connecting:
    name: str
    address: str


@attrs.frozen
class Linked:
    """The peer has joined.

    If a returning peer's JOIN arrives alone, it is first reported as a new peer. A second Linked
    then names that stand-in in `replaces`, and nothing more is heard of the stand-in.
    """

    peer: Peer
    address: str
    resumed: bool = False
    replaces: Peer | None = None


@attrs.frozen
class Disconnected:
    peer: Peer
    reason: Reason
    detail: str


@attrs.frozen
class Finished:
    """The peer has ended its input, and all of it came before this event."""

    peer: Peer


@attrs.frozen
class DialFailed:
    """`timed_out`: there was a connection, and the deadline ran out before a JOIN."""

    reason: str
    timed_out: bool = False


@attrs.frozen
class Reconnecting:
    delay: float


@attrs.frozen
class GaveUp:
    after: float


@attrs.frozen
class Rejected:
    """A listener turned away a connection that had not linked."""

    address: str
    reason: str


@attrs.frozen
class AcceptFailed:
    """The listener is short of descriptors or memory. It says so once, and keeps trying."""

    reason: str


@attrs.frozen
class Resending:
    """The peer has restarted, so `count` messages that it may have dealt with are sent again."""

    peer: Peer
    count: int


@attrs.frozen
class Midstream:
    """We have restarted: the peer's first `count` messages were confirmed by the one before."""

    peer: Peer
    count: int


@attrs.frozen
class Incomplete:
    """One end takes only a whole stream, and cannot have it. Both ends report this."""

    peer: Peer
    reason: str


@attrs.frozen
class RoomRestarted:
    """The room is a new process. What the old one had not passed on is lost."""

    peer: Peer


@attrs.frozen
class Dropped:
    """The listener has stopped keeping messages for a peer, which was `linked` or absent."""

    peer: Peer
    reason: DropReason
    unconfirmed: int
    linked: bool


@attrs.frozen
class Skipped:
    """The size of a dropped peer's gap is now known: it has missed `count` of our messages."""

    peer: Peer
    count: int


@attrs.frozen
class Gap:
    """The listener dropped us for a while, and we have missed `count` messages."""

    peer: Peer
    count: int


@attrs.frozen
class Presence:
    """News of a room's other members. PRESENT lists them all."""

    change: Change
    names: tuple[str, ...]


@attrs.frozen
class Recovered:
    """Earlier processes left `count` messages in the state directory, which are now being sent.

    `is_copy` says that it is not the directory that they used, but a copy or a backup of it.
    """

    count: int
    is_copy: bool


@attrs.frozen
class StateReused:
    """The peer's state directory is one that we have seen further on: a copy, or a backup."""

    peer: Peer


@attrs.frozen
class StateFailing:
    """The state directory cannot be written. It is tried every second, and senders wait."""

    reason: str


@attrs.frozen
class StateWorking:
    """It can be written again."""


@attrs.frozen
class Unsupported:
    """The peer is too old, or plain, for the lines of followed files. They stay in the spool."""

    peer: Peer


Notice = (
    Listening
    | Connecting
    | Linked
    | Disconnected
    | Finished
    | DialFailed
    | Reconnecting
    | GaveUp
    | Rejected
    | AcceptFailed
    | Resending
    | Midstream
    | Incomplete
    | RoomRestarted
    | Dropped
    | Skipped
    | Gap
    | Presence
    | Recovered
    | StateReused
    | StateFailing
    | StateWorking
    | Unsupported
    | WallStepped
    | Suspended
)
Event = Message | Notice
