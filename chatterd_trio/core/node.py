"""All that an endpoint knows, in either role.

Whoever drives a node tells it what has happened, with the time, and then calls `advance`. That
returns the sessions that need attention: each has bytes for `next_frames`, or is in a new phase.

    read ─▶ dialogue ─▶ intake ─▶ (room) ─▶ inbox ─▶ desk ─▶ user
    user ─▶ outgoing ─▶ log or queue ─▶ feed ─▶ session ─▶ write
"""

import enum
import functools
import math
from typing import Generic, TypeVar

from ..wire import frames
from ..wire.control import Greeting
from .agenda import Agenda
from .carriers import Carriers
from .channels.channel import Channel
from .channels.commons import Commons
from .connector_role import ConnectorRole
from .dialogue import Dialogue
from .events import Reason
from .flush import Flush, FlushBehindHistory
from .gathering import Gathering
from .identity import Identity
from .inbox import Inbox
from .listener_role import ListenerRole
from .members import Members
from .pulse import Pulse
from .reports import Reports
from .requests.answering import Answering
from .requests.calling import Calling
from .role import Role
from .session import Session
from .sources import Sources
from .store import Basis, OpenStore, Store, in_memory
from .streams import Streams
from .switchboard import Switchboard
from .terms import Terms
from .vitals import NameCheck

R_co = TypeVar("R_co", bound=Role, covariant=True)


class Life(enum.IntEnum):
    """An endpoint only ever moves down this list, and may skip."""

    OPEN = enum.auto()
    ENDING = enum.auto()  # it takes no more messages to send
    CLOSED = enum.auto()  # and its events end once they have been read
    PARTED = enum.auto()  # and its connections have said goodbye


def _basis(terms: Terms, identity: Identity, *, dials: bool, has_one_order: bool) -> Basis:
    agenda, inbox = Agenda(), Inbox(has_one_order=has_one_order)
    members = Members(Commons[Channel](terms), inbox, agenda, shares=not dials)
    gathering = Gathering(terms.gather, agenda) if terms.gather else None
    return Basis(terms, identity.id, dials, members, inbox, agenda, gathering)


class Node(Generic[R_co]):
    def __init__(self, identity: Identity, role: R_co, basis: Basis, store: Store) -> None:
        self.terms = terms = basis.terms
        self.role = role
        self.store = store
        self.agenda, self.inbox, self.members = basis.agenda, basis.inbox, basis.members
        self.incoming, self.outgoing = store.incoming, store.outgoing
        self.backpressure, self.commons = store.backpressure, self.members.commons
        self._gathering, self._after_step = basis.gathering, store.after_step
        self.streams = Streams(self.commons, self.agenda)
        self._sources = Sources(role, self.incoming, self.commons, self.agenda)
        self.calling = Calling(self.agenda)
        self.answering = Answering(self.commons, self.inbox, self.agenda)
        carried = self.streams, self._sources, self.calling, self.answering
        self._carriers = Carriers(self.commons, *carried, store.attend)
        shared = self.members, self.incoming, self.inbox
        self.switchboard = Switchboard(terms, role, *shared)
        self.reports = Reports(self.outgoing, self.switchboard, self.agenda)
        self.dialogue = Dialogue(
            terms, identity, role, self.switchboard, *shared, self._carriers, self.reports
        )
        timeout_ms, heartbeat_ms = round(terms.timeout * 1000), round(terms.heartbeat * 1000)
        greeting = Greeting(
            identity.id, timeout_ms, terms.features, terms.lineage, heartbeat_ms, terms.history
        )
        self._opening = frames.frame(frames.JOIN, frames.to_bytes(terms.name)) + greeting.encode()
        self.life = Life.OPEN

    def open_session(self, address: str, why_barred: NameCheck, now: float) -> Session:
        opening = self._opening + self.role.first_frames()
        session = Session(
            address, why_barred, opening, Pulse(self.terms.heartbeat, self.terms.timeout), now
        )
        self.switchboard.add(session)
        return session

    def advance(self, now: float, *, with_audience: bool = True) -> dict[Session, None] | None:
        """Without `with_audience`, what is new in the shared log is left to gather."""
        role, outgoing, agenda = self.role, self.outgoing, self.agenda
        if self.commons.stirred or self.incoming.freed or self.answering.answers:
            self._attend_channels(now)
        if (role.is_watchful or now >= role.due_at) and self.life < Life.PARTED:
            if now >= role.due_at:
                outgoing.seal(now)  # so that a peer that is dropped now loses all in one event
            role.advance(now)
            if agenda.doubts:
                self._settle_doubts(now)
        if role.is_done or self.dialogue.has_given_up:
            self.close(now)
        if now >= agenda.due_at:
            agenda.end_delays(now)
        if outgoing.batch.size:
            outgoing.seal_if_awaited(now)
        if self._after_step is not None:
            self._after_step(now)
        if self.reports.due:
            self.reports.advance(now)
        if with_audience and self.members.audience.is_due:
            agenda.write_to_all(self.members.audience.take_due())
        if agenda.news or self.switchboard.changed or self.commons.stirred:
            return self.switchboard.take_changed(agenda.take_news()) or (
                self.advance(now, with_audience=with_audience) if self.commons.stirred else None
            )
        return None

    def _settle_doubts(self, now: float) -> None:
        while self.agenda.doubts:
            link, since = self.agenda.doubts.pop()
            if (session := self.switchboard.by_link.get(link)) and session.heard_at <= since:
                self.switchboard.time_out(session, now)
        self.role.advance(now)

    def _attend_channels(self, now: float) -> None:
        while self.commons.stirred or self.incoming.freed or self.answering.answers:
            if self.incoming.freed:
                self._sources.confirm(now)
            if self.answering.answers:
                self.answering.write_answers()
            if self.commons.stirred:
                self._carriers.attend(now)

    @property
    def due_at(self) -> float:
        """When `advance` next has work that no event will prompt."""
        return min(self.role.due_at if self.life < Life.PARTED else math.inf, self.agenda.due_at)

    def flush(self, now: float, *, to_end: bool = False) -> Flush:
        """With `to_end`, this declares the end of input."""
        self.outgoing.seal(now)
        if self._gathering is not None:
            self._gathering.hurry(now)
        if to_end:
            self.stop_sending()
            self.members.end(now)
        flush = self.outgoing.flush(to_end=to_end)
        if self.dialogue.takes_history:
            return FlushBehindHistory(flush, self._history_arriving_at)
        return flush

    def _history_arriving_at(self) -> float | None:
        [link] = self.role.links()
        if not (self.dialogue.takes_history and link.intake.partial):
            return None
        session = self.switchboard.by_link.get(link)
        return session.heard_at if session else link.vitals.heard_at

    def begin_serving(self) -> None:
        self.incoming.desk.begin_serving()
        self.answering.begin_serving()

    def end_serving(self) -> None:
        self.incoming.desk.end_serving()
        self.answering.end_serving()

    def stop_sending(self) -> None:
        self.life = max(self.life, Life.ENDING)
        self.outgoing.batch.forbid()

    def close(self, now: float) -> None:
        if self.life < Life.CLOSED:
            self.life = Life.CLOSED
            self.role.drain(now)
            self.calling.close(now)
            self.outgoing.seal(now)
            if not self.role.dials:
                self.members.report_leftovers()

    def say_goodbye(self, now: float) -> None:
        """Say goodbye on every connection."""
        if self.life < Life.PARTED:
            self.incoming.confirm()
            self._attend_channels(now)
            self.close(now)
            self.life = Life.PARTED
            self.incoming.desk.close()
            for session in list(self.switchboard.sessions):
                self.switchboard.say_goodbye(session, Reason.CLOSED, "", now)

    def cut_off(self, now: float) -> None:
        """End every connection at once."""
        self.close(now)
        self.life = Life.PARTED
        self.incoming.desk.close()
        for session in list(self.switchboard.sessions):
            self.switchboard.end(session, Reason.CLOSED, "", now)
        for link in self.role.links():
            link.trunk.reset_all("the endpoint has closed")


def new_connector(
    terms: Terms,
    identity: Identity,
    now: float,
    *,
    peer_name: str,
    fast_redial: bool = False,
    is_secure: bool = False,
    keep_absent: float = math.inf,
    open_store: OpenStore = in_memory,
) -> Node[ConnectorRole]:
    basis = _basis(terms, identity, dials=True, has_one_order=True)
    store = open_store(basis)
    role = ConnectorRole(
        terms,
        identity,
        basis.members,
        basis.inbox,
        peer_name=peer_name,
        fast_redial=fast_redial,
        is_secure=is_secure,
        keep_absent=keep_absent,
        now=now,
    )
    if store.is_lasting:
        store.restore_peers(None)
        role.link.feed.rewind(base=basis.members.heard_from_spool)
    return Node(identity, role, basis, store)


def new_listener(
    terms: Terms,
    identity: Identity,
    now: float,
    *,
    relay: bool,
    max_peers: int,
    keep_absent: float,
    open_store: OpenStore = in_memory,
) -> Node[ListenerRole]:
    basis = _basis(terms, identity, dials=False, has_one_order=relay)
    store = open_store(basis)
    role = ListenerRole(
        terms,
        identity,
        basis.members,
        store.incoming,
        basis.inbox,
        basis.agenda,
        room=store.open_room() if relay else None,
        max_peers=max_peers,
        keep_absent=keep_absent,
    )
    store.restore_peers(functools.partial(role.restore, now=now))
    return Node(identity, role, basis, store)
