"""A TCP link that knows when its peer is gone, comes back by itself and loses nothing."""

from .api.connector import Connector, connect, peek
from .api.endpoint import Endpoint
from .api.errors import (
    GapError,
    GaveUpError,
    HandlerError,
    RequestError,
    StreamError,
    UnconfirmedError,
    UnprotectedError,
)
from .api.listener import Listener, listen
from .api.nats import Nats
from .api.settings import Options
from .api.stream import Stream
from .clock_changes import Suspended, WallStepped
from .core.events import (
    AcceptFailed,
    Change,
    Connecting,
    DialFailed,
    Disconnected,
    Dropped,
    DropReason,
    Event,
    Finished,
    Gap,
    GaveUp,
    Incomplete,
    Linked,
    Listening,
    Midstream,
    NatsFailing,
    NatsWorking,
    Notice,
    Presence,
    Reason,
    Reconnecting,
    Recovered,
    Rejected,
    Resending,
    RoomRestarted,
    Skipped,
    StateFailing,
    StateReused,
    StateWorking,
    Unsupported,
)
from .core.messages import Batch, Message
from .core.peer import Peer
from .core.statistics import PeerStatistics, Statistics
from .core.streams import MAX_STREAMS
from .runtime.accept import MAX_UNJOINED
from .store.errors import NatsError, StateError, StateInUseError
from .transport.address import Address
from .transport.certificates import KeyInfo, describe_key
from .transport.keyfiles import KeyFileError, KeyKind
from .transport.keygen import generate_key
from .transport.tcp import Network
from .transport.tls import Tls
from .wire.lines import MAX_LINE, LineBuffer
from .wire.records import MAX_MESSAGE

__version__ = "0.1.0"

__all__ = [
    "MAX_LINE",
    "MAX_MESSAGE",
    "MAX_STREAMS",
    "MAX_UNJOINED",
    "AcceptFailed",
    "Address",
    "Batch",
    "Change",
    "Connecting",
    "Connector",
    "DialFailed",
    "Disconnected",
    "DropReason",
    "Dropped",
    "Endpoint",
    "Event",
    "Finished",
    "Gap",
    "GapError",
    "GaveUp",
    "GaveUpError",
    "HandlerError",
    "Incomplete",
    "KeyFileError",
    "KeyInfo",
    "KeyKind",
    "LineBuffer",
    "Linked",
    "Listener",
    "Listening",
    "Message",
    "Midstream",
    "Nats",
    "NatsError",
    "NatsFailing",
    "NatsWorking",
    "Network",
    "Notice",
    "Options",
    "Peer",
    "PeerStatistics",
    "Presence",
    "Reason",
    "Reconnecting",
    "Recovered",
    "Rejected",
    "RequestError",
    "Resending",
    "RoomRestarted",
    "Skipped",
    "StateError",
    "StateFailing",
    "StateInUseError",
    "StateReused",
    "StateWorking",
    "Statistics",
    "Stream",
    "StreamError",
    "Suspended",
    "Tls",
    "UnconfirmedError",
    "UnprotectedError",
    "Unsupported",
    "WallStepped",
    "connect",
    "describe_key",
    "generate_key",
    "listen",
    "peek",
]
