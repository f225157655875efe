"""Statistics, gathered from the core and the runtime."""

from ..core.link import Link
from ..core.statistics import PeerStatistics, Statistics
from ..runtime.station import Station


def snapshot(station: Station, next_dial_at: float | None) -> Statistics:
    node, now = station.node, station.now()
    own = node.outgoing.count(now)
    peers = tuple(_of_peer(station, link, now) for link in node.role.links())
    round_trips = [peer.round_trip for peer in peers if peer.round_trip is not None]
    return Statistics(
        links=len(node.members.connected),
        messages_received=node.incoming.messages,
        bytes_received=node.incoming.bytes,
        streams=node.commons.streams,
        streams_opened=node.streams.opened,
        stream_bytes_sent=node.streams.bytes_sent,
        stream_bytes_received=node.streams.bytes_received,
        timeouts=node.switchboard.timeouts,
        reconnects=node.role.reconnects,
        round_trip=max(round_trips, default=None),
        loop_lag=station.heartbeat.lag,
        max_loop_lag=station.heartbeat.max_lag,
        missed_heartbeats=station.heartbeat.missed,
        wall_steps=station.wall_steps,
        events_discarded=node.inbox.discarded,
        next_dial_in=None if next_dial_at is None else max(next_dial_at - now, 0.0),
        peers=peers,
        **own,
    )


def _of_peer(station: Station, link: Link, now: float) -> PeerStatistics:
    session = station.node.switchboard.by_link.get(link)
    return PeerStatistics(
        peer=link.peer,
        linked=session is not None,
        round_trip=session.flow.round_trip if session and session.flow else None,
        silence=station.outlets[session].silence.used(now) if session else None,
        unconfirmed_messages=station.node.outgoing.count_owed(link),
    )
