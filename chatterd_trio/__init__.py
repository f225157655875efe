"""A TCP link that knows when its peer is gone, comes back by itself and loses nothing."""

from .link.connector import Connector, connect, peek
from .link.endpoint import Endpoint, UnconfirmedError
from .link.events import (
    AcceptFailed,
    Batch,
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
    Linked,
    Listening,
    Message,
    Midstream,
    Notice,
    Presence,
    Reason,
    Reconnecting,
    Rejected,
    Resending,
    Skipped,
)
from .link.listener import DEFAULT_MAX_PEERS, MAX_UNJOINED, Listener, listen
from .link.settings import Options, UnprotectedError
from .link.state import Peer
from .link.statistics import PeerStatistics, Statistics
from .timing import Suspended, WallStepped
from .transport.address import Address
from .transport.keygen import generate_key
from .transport.tcp import Network
from .transport.tls import KeyFileError, Tls
from .wire.lines import LineBuffer
from .wire.records import MAX_MESSAGE

__version__ = "0.1.0"

__all__ = [
    "DEFAULT_MAX_PEERS",
    "MAX_MESSAGE",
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
    "GaveUp",
    "KeyFileError",
    "LineBuffer",
    "Linked",
    "Listener",
    "Listening",
    "Message",
    "Midstream",
    "Network",
    "Notice",
    "Options",
    "Peer",
    "PeerStatistics",
    "Presence",
    "Reason",
    "Reconnecting",
    "Rejected",
    "Resending",
    "Skipped",
    "Statistics",
    "Suspended",
    "Tls",
    "UnconfirmedError",
    "UnprotectedError",
    "WallStepped",
    "connect",
    "generate_key",
    "listen",
    "peek",
]
