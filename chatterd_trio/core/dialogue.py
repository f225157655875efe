"""What a peer's frames mean, from its JOIN to its BYE.

The peer counts as linked from its JOIN, as in v3. But that is reported only when all that came with
the JOIN has been read, by which time a chatterd-trio peer is nearly always known for who it is.
"""

from typing import Any, Final

from ..wire import earlier, frames, records
from ..wire.control import Feature, Greeting, Holding, Resume, Start
from ..wire.frames import ProtocolError, to_text
from ..wire.records import Record
from .carriers import Carriers
from .events import Gap, Incomplete, Midstream, Reason, Resending, Unsupported
from .flow import Flow
from .identity import Identity
from .inbox import Inbox
from .incoming import Incoming
from .link import Link
from .members import Members
from .plain_flow import PlainFlow
from .pulse import agree
from .reports import Reports
from .role import IncompleteError, RefusedError, Role
from .session import Phase, Session
from .switchboard import Switchboard
from .terms import Terms

_LONGEST_REASON: Final = 200
_NEEDS: Final = (
    (Feature.WANTS_PACKED, Feature.UNPACKS, "compress"),
    (Feature.METERED, Feature.GRANTS, "metered"),
    (Feature.WANTS_HISTORY, Feature.HISTORY, "history"),
)


class Dialogue:
    def __init__(
        self,
        terms: Terms,
        identity: Identity,
        role: Role,
        switchboard: Switchboard,
        members: Members,
        incoming: Incoming,
        inbox: Inbox,
        carriers: Carriers,
        reports: Reports,
    ) -> None:
        self._reports = reports
        self._carriers = carriers
        self._terms = terms
        self._own_id = identity.id
        self._role = role
        self._switchboard = switchboard
        self._members = members
        self._incoming = incoming
        self._inbox = inbox
        self._has_uncredited = False  # in the current read
        self.takes_history = terms.history > 0
        self.has_given_up = False  # on a stream that cannot be whole

    def receive(self, session: Session, data: bytes, now: float) -> bool:
        """Returns whether it held messages that know no credit."""
        self._has_uncredited = False
        try:
            for kind, payloads in session.decoder.feed(data):
                if isinstance(session.flow, Flow) and kind > frames.PING:
                    self._on_exchange(session, session.flow, kind, payloads, now)
                elif session.is_open:
                    self._on_other(session, kind, payloads, now)
            # Our own name may be our own JOIN coming back, which the next frame will tell. And in
            # a full listener, the next frames may show that the peer has a place already.
            is_undecided = session.phase is Phase.JOINED and session.link is None
            if is_undecided and session.name != self._terms.name and self._role.has_place():
                self._link_of(session, now)
        except ProtocolError as error:
            self._switchboard.end(session, Reason.PROTOCOL_ERROR, str(error), now)
        except RefusedError as refusal:
            self._switchboard.send(session, frames.frame(frames.REFUSE, str(refusal).encode()))
            self._switchboard.say_goodbye(session, Reason.REFUSED, str(refusal), now)
        except IncompleteError as error:
            self._give_up(session, str(error), now)
        return self._has_uncredited

    def _give_up(self, session: Session, why: str, now: float) -> None:
        link = self._link_of(session, now)
        if not link.finished:
            self._inbox.post(Incomplete(link.peer, why), link)
        session.stop_exchange()
        link.trunk.disconnect()
        self._switchboard.say_goodbye(session, Reason.CLOSED, "", now, why=why.encode())
        self.has_given_up = True

    # The handshake

    def _on_other(self, session: Session, kind: int, payloads: list[bytes], now: float) -> None:
        if session.phase is Phase.OPENED:
            self._on_join(session, kind, payloads[0])
            return
        if session.phase is Phase.JOINED and self._is_greeting(session, kind, payloads[0], now):
            return
        if kind == frames.MSG:
            self._on_uncredited(session, records.of_messages(payloads), now)
        elif kind == frames.DELIVER and self._role.dials:
            for speaker, nul, text in (payload.partition(b"\0") for payload in payloads):
                if nul:
                    record = records.of_messages([text], frames.clip_name(speaker))
                    self._on_uncredited(session, record, now)
        elif session.phase is Phase.GREETED:
            self._on_greeted(session, kind, payloads[0], now)

    def _on_join(self, session: Session, kind: int, payload: bytes) -> None:
        if kind != frames.JOIN:
            raise ProtocolError(f"it sent {frames.type_name(kind)} before JOIN")
        name = to_text(frames.clip_name(payload))
        if problem := session.why_barred(name):
            raise ProtocolError(problem)
        session.join(name)

    def _is_greeting(self, session: Session, kind: int, payload: bytes, now: float) -> bool:
        """Decide by the frame after JOIN what kind of peer this is."""
        greeting = Greeting.parse(payload) if kind == frames.GREETING else None
        self._switchboard.touch(session)
        session.agree(agree(self._terms, greeting))
        if greeting is None:
            link = self._link_of(session, now)
            self._report_repeats(link, self._role.take_plain(link, now))
            session.begin(PlainFlow(link))
            self._say_what_it_lacks(link)
            self._members.meet(link)
        elif greeting.id == self._own_id:
            raise ProtocolError("it is not a peer: our own greeting came back")
        else:
            session.greet(greeting)
        return greeting is not None

    def _on_greeted(self, session: Session, kind: int, payload: bytes, now: float) -> None:
        if kind == frames.RESUME:
            self._on_resume(session, Resume.parse(payload), now)
        elif kind == frames.REFUSE:
            detail = f"it refused us: {to_text(payload[:_LONGEST_REASON])}"
            self._switchboard.end(session, Reason.REFUSED, detail, now)

    def _on_resume(self, session: Session, theirs: Resume, now: float) -> None:
        role, switchboard, greeting = self._role, self._switchboard, session.greeting
        assert greeting is not None
        announced = session.link
        known = role.recognise(session.name, greeting, theirs, is_in=announced is not None)
        link = known or announced or role.announce(session.name, now)
        if known is not None and known is not announced:
            if earlier := switchboard.by_link.get(known):
                switchboard.end(earlier, Reason.REPLACED, "", now)
            role.welcome_back(known, announced, now)
        if link is not announced:
            replaces = announced.peer if announced else None
            switchboard.attach(session, link, resumed=known is not None, replaces=replaces)
        start, repeats = role.resume(link, greeting, theirs, now)
        link.vitals.agree(session.timeout)
        ours, features = self._terms.features, greeting.features
        packs = Feature.WANTS_PACKED in ours | features and Feature.UNPACKS in ours & features
        session.begin(Flow(link, credit=theirs.credit, packs=packs, now=now))
        if known is None:
            self._say_what_it_lacks(link)
        switchboard.send(session, role.answer(link) + start.encode())
        if not role.dials:
            self._connect_trunk(session, link)
        if announced is None:
            self._say_message(session)
        self._report_repeats(link, repeats)
        self._incoming.settle(link)
        self._members.meet(link)
        self._reports.tell(session, now)

    def _say_what_it_lacks(self, link: Link) -> None:
        for ours, theirs, what in _NEEDS:
            if ours in self._terms.features and theirs not in link.features:
                self._inbox.post(Unsupported(link.peer, what), link)

    def _connect_trunk(self, session: Session, link: Link) -> None:
        """A connector waits for START. A listener that has had its ROLL is so sure of an echo."""
        if Feature.CHANNELS in link.features and not link.trunk.is_connected:
            self._switchboard.send(session, link.trunk.connect())
            self._members.meet(link)

    def _link_of(self, session: Session, now: float) -> Link:
        if (link := session.link) is None:
            link = self._role.announce(session.name, now)
            self._switchboard.attach(session, link)
            self._say_message(session)
        return link

    def _say_message(self, session: Session) -> None:
        if self._terms.message is not None:
            self._switchboard.send(session, frames.frame(frames.MSG, self._terms.message))

    def _report_repeats(self, link: Link, count: int) -> None:
        if count:
            self._inbox.post(Resending(link.peer, count), link)

    # Messages

    def _on_uncredited(self, session: Session, record: Record, now: float) -> None:
        self._has_uncredited = True
        self._deliver(self._link_of(session, now), record, is_credited=False)

    def _deliver(self, link: Link, record: Record, *, is_credited: bool) -> None:
        # Only a room may speak for others.
        sender = to_text(record.speaker) if record.speaker and self._role.dials else link.peer.name
        for each in self._incoming.admit(link, link.inlet, sender, record, is_credited=is_credited):
            self._role.deliver(each)

    def _on_history(self, link: Link, notice: Record) -> None:
        """It comes once and first, or not at all: nothing else bounds it."""
        if self.takes_history:
            self.takes_history = False
            for at, record in earlier.parse(notice.body):
                self._role.deliver(self._incoming.admit_earlier(link, record, at))

    def _on_exchange(
        self, session: Session, flow: Flow, kind: int, payloads: list[Any], now: float
    ) -> None:
        link = session.link
        assert link is not None
        if kind == frames.CONFIRM:
            want = flow.their_want
            for payload in payloads:
                if (freed := flow.confirm(payload, now)) is not None:
                    self._members.note_progress(link, freed, now, flow.path_round_trip)
            self._reports.note_progress(session, flow, link, now)
            if flow.their_want > want:
                link.intake.ask(flow.their_want)
                self._incoming.settle(link)
                self._switchboard.touch(session)  # the credit may be there already, and untold
            elif flow.has_output or link.feed.can_jump:
                self._switchboard.touch(session)
        elif kind == frames.BYE:
            self._on_goodbye(session, link, payloads[0], now)
        elif kind == frames.PACKED:
            if session.is_open and (data := flow.unpack(payloads)):
                self._on_exchange(session, flow, frames.DATA, data, now)
        elif kind == frames.HOLDING:
            link.vitals.hear(Holding.parse(payloads[-1]), now)
        elif kind > frames.REFUSE and link.trunk.is_connected:
            self._on_channel(link, kind, payloads)
            self._reports.note_progress(session, flow, link, now)
            if link.trunk.has_output:
                self._switchboard.touch(session)
        elif not session.is_open:
            pass
        elif kind == frames.DATA and link.trunk.takes_data:
            link.trunk.on_data(payloads)
        elif kind == frames.DATA:
            if self.takes_history:
                self._members.meet(link)  # for a flush that waits for this record
            for record in flow.data(payloads, now):
                if record.count:
                    self.takes_history = False
                    self._deliver(link, record, is_credited=True)
                elif record.kind == records.EARLIER:
                    self._on_history(link, record)
                    self._switchboard.touch(session)
                else:
                    self._role.hear_notice(link, record)
                    self._switchboard.touch(session)
            self._incoming.settle(link)
            session.note_untold_progress()
        elif kind == frames.START:
            for payload in payloads:
                self._on_start(link, flow, Start.parse(payload))
            self._connect_trunk(session, link)
            self._incoming.settle(link)
            self._switchboard.touch(session)

    def _on_channel(self, link: Link, kind: int, payloads: list[bytes]) -> None:
        trunk = link.trunk
        for payload in payloads:
            if kind == frames.SELECT:
                trunk.on_select(payload)
            elif kind == frames.STATUS:
                trunk.on_status(payload)
            elif kind == frames.RESET:
                trunk.on_reset(payload)
            elif kind == frames.ROLL:
                trunk.on_roll(payload)
            elif kind == frames.OPEN and (channel := trunk.on_open(payload)):
                self._carriers.open(link, channel)

    def _on_start(self, link: Link, flow: Flow, start: Start) -> None:
        if start.fresh and start.messages and not link.intake.started:
            if self._terms.needs_whole_stream(link.features):
                raise IncompleteError(
                    "the receiver restarted in mid-transfer, and takes only a whole one:"
                    f" {start.messages} lines went to the one before"
                )
            # Between processes that keep a state, a restart is only a long cut.
            is_stored = self._terms.has_store or (link.lineage and link.lineage.run > 1)
            if (not self._role.dials or link.peer.will_finish) and not is_stored:
                self._inbox.post(Midstream(link.peer, start.messages), link)
        if missed := flow.start(start):
            if not self._role.dials:
                raise ProtocolError("it skipped messages, which only a listener may")
            self._inbox.post(Gap(link.peer, missed), link)

    def _on_goodbye(self, session: Session, link: Link, why: bytes, now: float) -> None:
        session.stop_exchange()
        link.trunk.disconnect()
        if why:
            self._inbox.post(Incomplete(link.peer, to_text(why[:_LONGEST_REASON])), link)
        self._role.hear_goodbye(link, now, is_incomplete=bool(why))
        # Without an end of input it is a polite close, which v3 leaves to the deadline.
        if why or link.finished:
            self._switchboard.end(session, Reason.CLOSED if why else Reason.FINISHED, "", now)
