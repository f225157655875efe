"""Which connection serves which link, and how connections end."""

from collections import OrderedDict

from ..wire import frames
from ..wire.control import Feature, Start
from ..wire.frames import Piece
from ..wire.records import Record
from .events import Disconnected, Incomplete, Linked, Reason
from .flow import Flow
from .inbox import Inbox
from .incoming import Incoming
from .link import Link, LinkPhase
from .members import Members
from .peer import Peer
from .plain_flow import PlainFlow
from .role import Role
from .session import Phase, Session
from .terms import Terms


class Switchboard:
    def __init__(
        self, terms: Terms, role: Role, members: Members, incoming: Incoming, inbox: Inbox
    ) -> None:
        self._once = Feature.ONCE in terms.features
        self._role = role
        self._members = members
        self._incoming = incoming
        self._inbox = inbox
        self.sessions: dict[Session, None] = {}
        self.unjoined: OrderedDict[Session, None] = OrderedDict()  # the oldest first
        self.by_link: dict[Link, Session] = {}
        self.changed: dict[Session, None] = {}  # with something to write, or in a new phase
        self.timeouts = 0

    def add(self, session: Session) -> None:
        self.sessions[session] = self.unjoined[session] = None

    def touch(self, session: Session) -> None:
        self.changed[session] = None

    def send(self, session: Session, control: bytes) -> None:
        session.send(control)
        self.changed[session] = None

    def take_changed(self, news: dict[Link, None]) -> dict[Session, None]:
        """With the sessions of the links in `news`."""
        changed, self.changed = self.changed, {}
        for link in news:
            if session := self.by_link.get(link):
                changed[session] = None
        return changed

    # Links

    def attach(
        self, session: Session, link: Link, *, resumed: bool = False, replaces: Peer | None = None
    ) -> None:
        if (announced := session.link) is not None:
            del self.by_link[announced]
            self._members.disconnect(announced)
        session.attach(link)
        link.vitals.connect(session.address, session.why_barred)
        self.unjoined.pop(session, None)
        self.by_link[link] = session
        self._members.connect(link)
        self._inbox.post(Linked(link.peer, session.address, resumed, replaces), link)
        self._role.attached(link)

    def next_frames(self, session: Session, budget: int, now: float) -> list[Piece]:
        link, flow = session.link, session.flow
        if link is None or flow is None or not session.is_open:
            return session.next_frames(budget, now)
        if link.feed.can_jump:
            was_dropped = link.feed.dropped_for
            self._jump(session, link, now, rejoin=True)
            if was_dropped:
                self._role.attached(link)
        pieces = session.next_frames(budget, now)
        if (self._members.note_sent(link) and flow.has_output) or link.trunk.has_output:
            self.changed[session] = None
        return pieces

    def written(self, session: Session, now: float) -> None:
        """For a plain peer: what `next_frames` last gave is with the kernel."""
        link, flow = session.link, session.flow
        if link and isinstance(flow, PlainFlow):
            if (freed := flow.written()) is not None:
                self._members.note_progress(link, freed, now, 0.0)
            if session.has_output or link.feed.can_jump:
                self.changed[session] = None

    def _jump(self, session: Session, link: Link, now: float, *, rejoin: bool) -> None:
        self._send_start(session, self._members.jump(link, now, rejoin=rejoin))

    def take_private(self, link: Link) -> list[Record]:
        """See Feed.take_private."""
        records, start = self._members.take_private(link)
        if start is not None and (session := self.by_link.get(link)) and session.is_open:
            self._send_start(session, start)
            self.touch(session)
        return records

    def _send_start(self, session: Session, start: Start) -> None:
        if isinstance(session.flow, Flow):
            session.flow.forget_want()
            session.send(start.encode())

    # Endings

    def hung_up(self, session: Session, how: str, now: float) -> None:
        if session.phase is Phase.PARTING:
            self.end(session, Reason.HUNG_UP, how, now)
        elif session.is_open:
            session.hung_up(how)
            self.changed[session] = None
            if session.link is not None:
                self._incoming.close(session.link, for_good=session.link.phase is LinkPhase.GONE)
            if not self._role.waits_out_hang_up(session.link, session.heard_at):
                self.end(session, Reason.HUNG_UP, how, now)

    def expel_if_barred(self, session: Session, now: float) -> None:
        """Its messages are kept as for any absent peer, in case of a mistake."""
        if session in self.sessions and (problem := session.why_barred(session.name or None)):
            self.end(session, Reason.REVOKED, problem, now)
            if session.link is not None:
                self.reset_streams_if_barred(session.link)

    def reset_streams_if_barred(self, link: Link) -> None:
        if (why_barred := link.vitals.why_barred) and why_barred(link.peer.name):
            link.trunk.reset_all("the peer is no longer let in")

    def time_out(self, session: Session, now: float) -> None:
        if session.link is not None and session.link.finished and not self._role.dials:
            self.end(session, Reason.FINISHED, "", now)
        else:
            self.end(session, Reason.TIMED_OUT, session.hang_up or "it went silent", now)

    def say_goodbye(
        self, session: Session, reason: Reason, detail: str, now: float, *, why: bytes = b""
    ) -> None:
        """End in good order: our last frames, and then EOF. `why` goes in the BYE."""
        link, flow = session.link, session.flow
        if session.phase is Phase.HUNG_UP or (link is None and session.greeting is None):
            self.end(session, reason, detail, now)
        elif session.is_open:
            if link is not None and isinstance(flow, Flow):
                if (link.feed.dropped_for and not link.peer.guest) or link.feed.can_jump:
                    self._jump(session, link, now, rejoin=False)
                session.send(b"".join(flow.next_frames(b"", 0, now, probe=False)))
            if isinstance(flow, Flow) or why:
                session.send(frames.frame(frames.BYE, why))
            session.say_goodbye((reason, detail))
            self.changed[session] = None

    def end(self, session: Session, reason: Reason, detail: str, now: float) -> None:
        """The first reason wins."""
        if session.phase is Phase.ENDED:
            return
        reason, detail = session.end((reason, detail))
        del self.sessions[session]
        self.changed[session] = None
        if (link := session.link) is None:
            del self.unjoined[session]
            self._role.failed(session.address, reason, detail, has_hung_up=bool(session.hang_up))
            return
        is_tidy = session.hang_up is not None and session.decoder.is_between_frames
        del self.by_link[link]
        if session.has_exchanged:
            link.vitals.disconnect(session.heard_at)
        self._incoming.close(link, for_good=link.phase in (LinkPhase.GONE, LinkPhase.RETIRED))
        self._members.disconnect(link)
        self.timeouts += reason is Reason.TIMED_OUT
        if self._once and link.peer.plain and reason is not Reason.CLOSED and not is_tidy:
            why = "the plain peer was cut off, and cannot say whether it had finished"
            self._inbox.post(Incomplete(link.peer, why), link)
        self._inbox.post(Disconnected(link.peer, reason, detail), link)
        self._role.detached(link, reason, now, heard_at=session.heard_at)
