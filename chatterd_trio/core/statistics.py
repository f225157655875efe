"""Snapshots of an endpoint. Times are in seconds; a message's bytes include its line end."""

from ..frozen import Frozen
from .peer import Peer


class PeerStatistics(Frozen):
    """One link, in `Statistics.peers`."""

    peer: Peer
    linked: bool
    address: str | None  # of its last connection
    round_trip: float | None
    silence: float | None  # how much of the timeout is used up, while linked
    timeout: float  # which is longer for a metered peer
    last_heard: float | None  # how long ago
    reconnects: int  # with the restarts under its name
    streams: int
    unconfirmed_messages: int
    unconfirmed_age: float | None  # of the oldest
    # What it last said that it holds for us, the age of the oldest by now, and how long ago it did.
    backlog_messages: int | None
    backlog_age: float | None
    backlog_reported: float | None


class Statistics(Frozen):
    """A snapshot of an endpoint. Times are in seconds."""

    links: int
    messages_sent: int  # taken by a send, whether or not they have left
    bytes_sent: int
    messages_received: int
    bytes_received: int
    unconfirmed_messages: int
    unconfirmed_bytes: int
    streams: int  # open now
    streams_opened: int
    stream_bytes_sent: int
    stream_bytes_received: int
    timeouts: int
    reconnects: int
    round_trip: float | None  # the slowest of the linked peers
    loop_lag: float  # how late the last heartbeat was
    max_loop_lag: float
    missed_heartbeats: int
    wall_steps: int
    events_discarded: int
    next_dial_in: float | None
    peers: tuple[PeerStatistics, ...]
