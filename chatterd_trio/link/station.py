"""What an endpoint knows and does in either role. A subclass says which link a peer is."""

import abc
import os
from collections.abc import Iterable
from typing import ClassVar, Final

import trio

from ..core.intake import Pool
from ..timing import WallStepped, is_virtual_time, watch_skew
from ..transport.address import to_bytes, to_name
from ..wire import frames
from ..wire.control import ID_SIZE, Greeting, Resume, Start
from ..wire.records import Record
from .dispatcher import Dispatcher
from .events import Disconnected, Linked, Reason
from .heartbeat import Heartbeat
from .inbox import Delivery, Inbox
from .session import Session
from .settings import Settings
from .state import Link, Peer
from .statistics import PeerStatistics, Statistics

_PARTING_BUDGET: Final = 0.5


class Station(abc.ABC):
    dials: ClassVar[bool]
    nursery: trio.Nursery  # for tasks that last as long as the endpoint

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.id = os.urandom(ID_SIZE)
        greeting = Greeting(self.id, round(settings.timeout * 1000))
        self.opening = frames.frame(frames.JOIN, to_bytes(settings.name)) + greeting.encode()
        self.pool = Pool(settings.buffer_bytes)
        self.inbox = Inbox(settings.buffer_bytes)
        self.dispatcher = Dispatcher(
            self.inbox, window=settings.buffer_bytes, timeout=settings.timeout
        )
        self.heartbeat = Heartbeat()
        self.sessions: set[Session] = set()
        self.closed = trio.Event()
        self.parted = False
        self.accepts_messages = True
        self.next_dial_at: float | None = None
        self.reconnects = 0
        self._timeouts = self._wall_steps = self._messages_received = self._bytes_received = 0

    # What differs between the roles

    @abc.abstractmethod
    async def run(self) -> None:
        """Make or take connections until cancelled."""

    @abc.abstractmethod
    def links(self) -> Iterable[Link]: ...

    @abc.abstractmethod
    def target(self, peer: Peer | None) -> Link | None:
        """Where a send goes; None is to everyone."""

    @abc.abstractmethod
    def link_unknown(self, session: Session, *, wait_if_full: bool) -> Link | None:
        """Link a peer of which only the JOIN is known."""

    @abc.abstractmethod
    def link_plain(self, session: Session) -> Link: ...

    @abc.abstractmethod
    def link_resuming(
        self, session: Session, peer_id: bytes, theirs: Resume
    ) -> tuple[Link, Start]: ...

    @abc.abstractmethod
    def waits_out_hang_up(self, session: Session) -> bool: ...

    @abc.abstractmethod
    def on_notice(self, link: Link, record: Record) -> None:
        """A record without messages has arrived."""

    @abc.abstractmethod
    async def take_leave(self) -> None:
        """The role's last business when the block is left normally, with everything confirmed."""

    def heard_bye(self, session: Session, link: Link) -> None:  # noqa: B027
        """The peer's process is leaving."""

    def rejoined(self, link: Link) -> None:  # noqa: B027
        """A dropped link takes messages again."""

    # Connections

    def attach(
        self, session: Session, link: Link, *, resumed: bool = False, replaces: Peer | None = None
    ) -> None:
        session.link, link.session = link, session
        self.dispatcher.connected.add(link)
        self.dispatcher.changed.unpark_all()
        self.inbox.post(Linked(link.peer, str(session.address), resumed, replaces))
        if self.settings.message is not None and replaces is None:
            session.send(frames.frame(frames.MSG, to_bytes(self.settings.message)))

    def ended(self, session: Session, reason: Reason, detail: str) -> None:
        self.sessions.discard(session)
        if (link := session.link) is not None:
            link.session = None
            link.intake.close(for_good=link.gone)
            self.dispatcher.connected.discard(link)
            self._timeouts += reason is Reason.TIMED_OUT
            self.inbox.post(Disconnected(link.peer, reason, detail))
        self.dispatcher.changed.unpark_all()

    def received(self, link: Link, record: Record, *, loose: bool) -> None:
        if not record.count:
            link.intake.dealt_with(0, record.cost)
            self.on_notice(link, record)
            return
        self._messages_received += record.count
        self._bytes_received += len(record.body)
        if loose:
            self.inbox.loose += record.cost
        # Only a room may speak for others.
        sender = to_name(record.speaker) if record.speaker and self.dials else link.peer.name
        self.deliver(link, Delivery(link.peer, sender, record, None if loose else link.intake))

    def deliver(self, link: Link, delivery: Delivery) -> None:
        self.inbox.put(delivery)

    # Clocks

    async def watch_clocks(self) -> None:
        if self.settings.clocks is None and is_virtual_time():
            return  # the machine's clocks have no bearing on a MockClock
        async for change in watch_skew(clocks=self.settings.clocks):
            self.inbox.post(change)
            if isinstance(change, WallStepped):
                self._wall_steps += 1
            else:
                self.slept(change.seconds)

    def slept(self, seconds: float) -> None:
        """Trio's clock stood still in a suspend, and the peers' did not."""
        for session in self.sessions:
            session.slept(seconds)

    # Closing. Leaving the block runs a flush, `take_leave` and `part`, which ends in `close`.
    # `abandon` is `part` alone. A station that gives up or has served its one link does `close`.

    def close(self) -> None:
        """Take no more messages, and end the events once they have been read."""
        self.accepts_messages = False
        self.closed.set()
        self.inbox.arrival.set()
        self.dispatcher.close()

    async def part(self, budget: float | None = None) -> None:
        """Say goodbye on every connection, and close."""
        self.parted = True
        self.accepts_messages = False
        try:
            self.dispatcher.seal()
            self.inbox.discard_unconfirmable()
            for session in list(self.sessions):
                session.part(Reason.CLOSED)
            with trio.move_on_after(budget or _PARTING_BUDGET):
                while self.sessions:
                    await self.dispatcher.changed.park()
        finally:
            for session in list(self.sessions):
                session.end(Reason.CLOSED)
            self.close()

    def statistics(self) -> Statistics:
        now = trio.current_time()
        unconfirmed = self.dispatcher.unconfirmed()
        peers = tuple(self._peer_statistics(link, now) for link in self.links())
        round_trips = [peer.round_trip for peer in peers if peer.round_trip is not None]
        return Statistics(
            links=len(self.dispatcher.connected),
            messages_sent=self.dispatcher.messages_sent,
            bytes_sent=self.dispatcher.bytes_sent,
            messages_received=self._messages_received,
            bytes_received=self._bytes_received,
            unconfirmed_messages=sum(record.count for record in unconfirmed),
            unconfirmed_bytes=sum(len(record.body) for record in unconfirmed),
            timeouts=self._timeouts,
            reconnects=self.reconnects,
            round_trip=max(round_trips, default=None),
            loop_lag=self.heartbeat.lag,
            max_loop_lag=self.heartbeat.max_lag,
            missed_heartbeats=self.heartbeat.missed,
            wall_steps=self._wall_steps,
            events_discarded=self.inbox.discarded,
            next_dial_in=None if self.next_dial_at is None else max(self.next_dial_at - now, 0.0),
            peers=peers,
        )

    def _peer_statistics(self, link: Link, now: float) -> PeerStatistics:
        session, timeout = link.session, self.settings.timeout
        return PeerStatistics(
            peer=link.peer,
            linked=session is not None,
            round_trip=session.exchange.round_trip if session and session.exchange else None,
            silence=max(timeout - (session.silence.deadline - now), 0.0) if session else None,
            unconfirmed_messages=0 if link.outbox.dropped else link.outbox.unconfirmed,
        )
