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


class Message(NamedTuple):  # which is the quickest frozen object to make
    """`sender` is the peer's name, or in a room the speaker's."""

    peer: Peer
    sender: str
    data: bytes

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    def confirm(self) -> None:
        """With `confirm="manual"`: it has been dealt with. Any task or thread may call this."""
        raise RuntimeError(_NOT_MANUAL)


class _MessageToConfirm(Message):
    _confirm: Confirm
    _index: int

    def confirm(self) -> None:
        self._confirm(self._index, self._index + 1)

    def __repr__(self) -> str:
        return repr(Message(*self))


new_message = functools.partial(tuple.__new__, Message)


def each_message(peer: Peer, sender: str, messages: Iterable[bytes]) -> Iterator[Message]:
    return map(new_message, zip(itertools.repeat(peer), itertools.repeat(sender), messages))


@attrs.frozen
class Batch:
    """Consecutive messages from one sender, as `receive_batch` gives them."""

    peer: Peer
    sender: str
    _record: records.Record = attrs.field(repr=False)
    _confirm: Confirm | None = attrs.field(default=None, repr=False, eq=False)

    def __len__(self) -> int:
        return self._record.count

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
            return each_message(self.peer, self.sender, self.messages)
        return map(self._to_confirm, itertools.count(), self.messages)

    def _to_confirm(self, index: int, data: bytes) -> Message:
        assert self._confirm is not None
        message = _MessageToConfirm(self.peer, self.sender, data)
        message._confirm, message._index = self._confirm, index
        return message

    def _after(self, skipped: int) -> "Batch":
        def confirm_rest(start: int, stop: int) -> None:
            assert self._confirm is not None
            self._confirm(skipped + start, skipped + stop)

        return Batch(self.peer, self.sender, self._record.after(skipped), confirm_rest)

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
    | WallStepped
    | Suspended
)
Event = Message | Notice
