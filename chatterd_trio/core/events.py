"""What an endpoint reports beside messages. All is frozen, and all times are in seconds."""

import enum
from typing import Final

from ..clock_changes import Suspended, WallStepped
from ..frozen import Frozen
from ..wire import records
from .messages import Message
from .peer import Peer


class Reason(enum.StrEnum):
    """Why a connection ended."""

    TIMED_OUT = enum.auto()  # the deadline ran out; the detail says what came before
    HUNG_UP = enum.auto()  # EOF or a reset, with fast_redial
    FINISHED = enum.auto()  # the peer left after the end of its input
    REPLACED = enum.auto()  # the peer came back on another connection
    PROTOCOL_ERROR = enum.auto()
    REFUSED = enum.auto()  # the listener would not take it
    CLOSED = enum.auto()  # by us
    REVOKED = enum.auto()  # by us, since a reload of the TLS files has barred it


class DropReason(enum.StrEnum):
    """Why a listener stopped keeping messages for a peer."""

    STALLED = enum.auto()
    EXPIRED = enum.auto()
    LEFT = enum.auto()
    CLOSED = enum.auto()  # the listener itself


class Change(enum.StrEnum):
    """What has happened among a room's members."""

    PRESENT = enum.auto()
    JOINED = enum.auto()
    LEFT = enum.auto()
    TIMED_OUT = enum.auto()


CHANGES: Final = dict(enumerate(Change, records.PRESENT))  # by their record kinds


class Listening(Frozen):
    """A listener's first event, with the address really bound."""

    address: str


class Connecting(Frozen):
    """A connector's first event."""

    name: str
    address: str


class Linked(Frozen):
    """The peer has joined.

    If a returning peer's JOIN arrives alone, it is first reported as a new peer. A second Linked
    then names that stand-in in `replaces`, and nothing more is heard of the stand-in.
    """

    peer: Peer
    address: str
    resumed: bool = False
    replaces: Peer | None = None


class Disconnected(Frozen):
    """The peer's connection has ended. Unless it has finished, it may come back."""

    peer: Peer
    reason: Reason
    detail: str


class Finished(Frozen):
    """The peer has ended its input, and all of it came before this event."""

    peer: Peer


class DialFailed(Frozen):
    """`timed_out`: there was a connection, and the deadline ran out before a JOIN."""

    reason: str
    timed_out: bool = False
    address: str = ""


class Reconnecting(Frozen):
    """A connector waits so long before it dials again."""

    delay: float


class GaveUp(Frozen):
    """A connector has been without a link for its `give_up` time, and closes."""

    after: float


class Rejected(Frozen):
    """A listener turned away a connection that had not linked."""

    address: str
    reason: str


class AcceptFailed(Frozen):
    """The listener is short of descriptors or memory. It says so once, and keeps trying."""

    reason: str


class Resending(Frozen):
    """The peer has restarted, so `count` messages that it may have dealt with are sent again."""

    peer: Peer
    count: int


class Midstream(Frozen):
    """We have restarted: the peer's first `count` messages were confirmed by the one before."""

    peer: Peer
    count: int


class Incomplete(Frozen):
    """One end takes only a whole stream, and cannot have it. Both ends report this."""

    peer: Peer
    reason: str


class RoomRestarted(Frozen):
    """The room is a new process. What the old one had not passed on is lost."""

    peer: Peer


class Dropped(Frozen):
    """The listener has stopped keeping messages for a peer, which was `linked` or absent."""

    peer: Peer
    reason: DropReason
    unconfirmed: int
    linked: bool


class Skipped(Frozen):
    """The size of a dropped peer's gap is now known: it has missed `count` of our messages."""

    peer: Peer
    count: int


class Gap(Frozen):
    """The listener dropped us for a while, and we have missed `count` messages."""

    peer: Peer
    count: int


class Presence(Frozen):
    """News of a room's other members. PRESENT lists them all."""

    change: Change
    names: tuple[str, ...]


class Recovered(Frozen):
    """Earlier processes left `count` messages in the state directory, which are now being sent.

    `is_copy` says that it is not the directory that they used, but a copy or a backup of it.
    """

    count: int
    is_copy: bool


class StateReused(Frozen):
    """The peer's state directory is one that we have seen further on: a copy, or a backup."""

    peer: Peer


class StateFailing(Frozen):
    """The state directory cannot be written. It is tried every second, and senders wait."""

    reason: str


class StateWorking(Frozen):
    """It can be written again."""


class NatsFailing(Frozen):
    """The room cannot reach JetStream. Links stay up and senders wait, while it is tried again."""

    reason: str


class NatsWorking(Frozen):
    """It has reached it again."""


class Unsupported(Frozen):
    """The peer is too old, or plain, for a `feature`.

    For "follow", the lines of followed files stay in the spool. Without "compress" or "metered" the
    link works, and costs more. "history" is also said of a listener that is no room, or refuses.
    """

    peer: Peer
    feature: str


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
    | NatsFailing
    | NatsWorking
    | Unsupported
    | WallStepped
    | Suspended
)
Event = Message | Notice
