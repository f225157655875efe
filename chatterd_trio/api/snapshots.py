"""Statistics, gathered from the core and the runtime."""

from ..core.link import Link
from ..core.statistics import PeerStatistics, Statistics
from ..runtime.station import Station


def snapshot(station: Station, next_dial_at: float | None, *, with_peers: bool) -> Statistics:
    node, now = station.node, station.now()
    own = node.outgoing.count(now)
    peers = tuple(of_peer(station, link) for link in node.role.links()) if with_peers else ()
    flows = (session.flow for session in node.switchboard.by_link.values())
    round_trips = [flow.round_trip for flow in flows if flow and flow.round_trip is not None]
    station.carry_out_soon()  # counting may have sealed a batch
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


def of_peer(station: Station, link: Link, by_name: Link | None = None) -> PeerStatistics:
    now, vitals = station.now(), link.vitals
    session = station.node.switchboard.by_link.get(link)
    heard_at = session.heard_at if session and session.has_exchanged else vitals.heard_at
    unconfirmed, since = station.node.outgoing.holding(link, now)
    if by_name is not None:
        _, newer = station.node.outgoing.holding(by_name, now)
        unconfirmed += by_name.messages_owed_alone
        since = newer if since is None else since
    theirs, reported = vitals.holding, now - vitals.told_at
    return PeerStatistics(
        peer=link.peer,
        linked=session is not None,
        address=vitals.address,
        round_trip=session.flow.round_trip if session and session.flow else None,
        silence=station.outlets[session].silence.used(now) if session else None,
        timeout=vitals.timeout,
        last_heard=None if heard_at is None else now - heard_at,
        reconnects=max(vitals.connections - 1, 0),
        streams=link.trunk.streams,
        unconfirmed_messages=unconfirmed,
        unconfirmed_age=None if since is None else max(now - since, 0.0),
        backlog_messages=theirs.messages if theirs else None,
        backlog_age=theirs.age_ms / 1000 + reported if theirs and theirs.messages else None,
        backlog_reported=reported if theirs else None,
    )
