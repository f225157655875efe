"""Snapshots of an endpoint. Times are in seconds; a message's bytes include its line end."""

import attrs

from ..wire.records import PER_MESSAGE
from .flush import slowest_hearer
from .link import Link
from .members import Members
from .outgoing import Outgoing
from .peer import Peer


@attrs.frozen(kw_only=True, eq=False)
class PeerStatistics:
    peer: Peer
    linked: bool
    round_trip: float | None
    silence: float | None  # how much of the timeout is used up, while linked
    unconfirmed_messages: int


@attrs.frozen(kw_only=True, eq=False)
class Statistics:
    links: int
    messages_sent: int  # taken by a send, whether or not they have left
    bytes_sent: int
    messages_received: int
    bytes_received: int
    unconfirmed_messages: int
    unconfirmed_bytes: int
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


def count_own(outgoing: Outgoing, members: Members, now: float) -> dict[str, int]:
    """The fields about the user's own messages. It takes one step for each peer, and no more."""
    if outgoing.batch.is_lines:  # which are counted only by sealing
        outgoing.seal(now)
    batched = len(outgoing.batch)
    batched_bytes = outgoing.batch.size - (PER_MESSAGE - 1) * batched
    backlog, hearer = members.backlog, slowest_hearer(members)
    messages = (
        batched + backlog.end - (hearer.feed.confirmed_serial if hearer else backlog.confirmed)
    )
    size = batched_bytes + backlog.end_bytes
    size -= hearer.feed.confirmed_offset if hearer else backlog.confirmed_bytes
    for feed in (link.feed for link in members.owed if link.heir is None):
        messages += feed.private_messages
        size += feed.private_bytes
        if (oldest := feed.outbox.oldest) is not None and oldest.is_private:
            messages -= feed.outbox.confirmed_of_oldest
            size -= oldest.offset_after(feed.outbox.confirmed_of_oldest)
    return {
        "messages_sent": outgoing.messages + batched,
        "bytes_sent": outgoing.bytes + batched_bytes,
        "unconfirmed_messages": messages,
        "unconfirmed_bytes": size,
    }


def count_owed(outgoing: Outgoing, link: Link) -> int:
    """What that peer has not confirmed."""
    is_batched = outgoing.batch.target in (None, link) and not link.feed.dropped_for
    return link.feed.unconfirmed + len(outgoing.batch) * is_batched
