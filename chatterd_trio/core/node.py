"""All that an endpoint knows, in either role.

Whoever drives a node tells it what has happened, with the time, and then calls `advance`. That
returns the sessions that need attention: each has bytes for `outgoing`, or is in a new phase.

    read ─▶ dialogue ─▶ intake ─▶ (room) ─▶ inbox ─▶ user
    user ─▶ outgoing ─▶ log or queue ─▶ feed ─▶ session ─▶ write
"""

import enum
import math
from typing import Generic, TypeVar

from ..wire import frames
from ..wire.control import Feature, Greeting
from .agenda import Agenda
from .backpressure import Backpressure
from .dialling import Dialling
from .dialogue import Dialogue
from .events import Reason
from .identity import Identity
from .inbox import Inbox
from .incoming import Incoming
from .listening import Listening
from .outgoing import Outgoing
from .role import Role
from .room import Room
from .session import NameCheck, Session
from .switchboard import Switchboard
from .terms import Terms

R_co = TypeVar("R_co", bound=Role, covariant=True)


class Life(enum.IntEnum):
    """An endpoint only ever moves down this list, and may skip."""

    OPEN = enum.auto()
    ENDING = enum.auto()  # it takes no more messages to send
    CLOSED = enum.auto()  # and its events end once they have been read
    PARTED = enum.auto()  # and its connections have said goodbye


class Node(Generic[R_co]):
    def __init__(
        self,
        terms: Terms,
        identity: Identity,
        role: R_co,
        outgoing: Outgoing,
        backpressure: Backpressure,
        incoming: Incoming,
        inbox: Inbox,
        agenda: Agenda,
    ) -> None:
        self.agenda = agenda
        self.terms = terms
        self.role = role
        self.outgoing = outgoing
        self.backpressure = backpressure
        self.incoming = incoming
        self.inbox = inbox
        self.switchboard = Switchboard(terms, role, outgoing, incoming, inbox)
        self.dialogue = Dialogue(terms, identity, role, self.switchboard, outgoing, incoming, inbox)
        greeting = Greeting(identity.id, round(terms.timeout * 1000), terms.features)
        self._opening = frames.frame(frames.JOIN, frames.to_bytes(terms.name)) + greeting.encode()
        self.life = Life.OPEN

    def open_session(self, address: str, check_name: NameCheck, now: float) -> Session:
        session = Session(address, check_name, self._opening, self.terms.heartbeat, now)
        if isinstance(self.role, Dialling):
            session.send(self.role.open().encode())
        self.switchboard.add(session)
        return session

    def advance(self, now: float, *, with_audience: bool = True) -> dict[Session, None] | None:
        """Without `with_audience`, what is new in the shared log is left to gather."""
        role, outgoing, agenda = self.role, self.outgoing, self.agenda
        if (role.is_watchful or now >= role.due_at) and self.life < Life.PARTED:
            role.advance(now)
        if role.is_done or self.dialogue.has_given_up:
            self.close(now)
        if outgoing.batch.size:
            outgoing.seal_if_awaited(now)
        if with_audience and outgoing.audience.is_due:
            agenda.news.update(outgoing.audience.take_due())
        if now >= agenda.due_at:
            for link in agenda.take_due():
                link.patience.note_end_of_wait(now)
                agenda.news[link] = None
        if agenda.news or self.switchboard.changed:
            return self.switchboard.take_changed(agenda.news)
        return None

    @property
    def due_at(self) -> float:
        """When `advance` next has work that no event will prompt."""
        return min(self.role.due_at if self.life < Life.PARTED else math.inf, self.agenda.due_at)

    def stop_sending(self) -> None:
        self.life = max(self.life, Life.ENDING)
        self.outgoing.batch.forbid()

    def close(self, now: float) -> None:
        if self.life < Life.CLOSED:
            self.life = Life.CLOSED
            self.role.drain(now)
            self.outgoing.seal(now)
            if not self.role.dials:
                self.outgoing.report_leftovers()

    def part(self, now: float) -> None:
        """Say goodbye on every connection."""
        if self.life < Life.PARTED:
            self.incoming.confirm_passed()
            self.close(now)
            self.life = Life.PARTED
            self.inbox.discard_unconfirmable()
            for session in list(self.switchboard.sessions):
                self.switchboard.part(session, Reason.CLOSED, "", now)

    def cut_off(self, now: float) -> None:
        """End every connection at once."""
        self.close(now)
        self.life = Life.PARTED
        self.inbox.discard_unconfirmable()
        for session in list(self.switchboard.sessions):
            self.switchboard.end(session, Reason.CLOSED, "", now)


def new_connector(
    terms: Terms,
    identity: Identity,
    now: float,
    *,
    peer_name: str,
    fast_redial: bool = False,
    is_secure: bool = False,
) -> Node[Dialling]:
    inbox, agenda = Inbox(has_one_order=True), Agenda()
    outgoing = Outgoing(terms, inbox, agenda, history_bytes=None)
    role = Dialling(
        terms,
        identity,
        outgoing,
        inbox,
        peer_name=peer_name,
        fast_redial=fast_redial,
        is_secure=is_secure,
        now=now,
    )
    backpressure = Backpressure(terms, outgoing)
    return Node(
        terms, identity, role, outgoing, backpressure, Incoming(terms, inbox, agenda), inbox, agenda
    )


def new_listener(
    terms: Terms, identity: Identity, *, relay: bool, max_peers: int, keep_absent: float
) -> Node[Listening]:
    inbox, agenda = Inbox(has_one_order=relay), Agenda()
    history_bytes = 0 if Feature.ONCE in terms.features else terms.buffer_bytes - 1
    outgoing = Outgoing(terms, inbox, agenda, history_bytes=history_bytes)
    backpressure, incoming = Backpressure(terms, outgoing), Incoming(terms, inbox, agenda)
    role = Listening(
        terms,
        identity,
        outgoing,
        incoming,
        inbox,
        room=Room(outgoing, backpressure, inbox) if relay else None,
        max_peers=max_peers,
        keep_absent=keep_absent,
    )
    return Node(terms, identity, role, outgoing, backpressure, incoming, inbox, agenda)
