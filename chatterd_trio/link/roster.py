"""A listener's links: who is admitted, who is taken back, and when the absent are let go."""

import hmac
from collections.abc import Iterable
from typing import Final

from ..timing import Entry, Scheduler
from ..wire import records
from ..wire.control import Resume, Start
from ..wire.records import Record
from .events import DropReason, Finished, Reason, Rejected, Resending
from .inbox import Delivery
from .room import Room
from .session import RefusedError, Session
from .settings import Settings
from .state import Link, Peer
from .station import Station

_TAKEN: Final = "the listener serves one link only, and has one"


class Roster(Station):
    dials = False

    def __init__(
        self, settings: Settings, *, relay: bool, once: bool, max_peers: int, keep_absent: float
    ) -> None:
        super().__init__(settings)
        self.room = Room(self.dispatcher, self.inbox) if relay else None
        self._once = once
        self._max_peers = max_peers
        self._full = f"the limit on peers, {max_peers}, is reached"
        self._keep_absent = keep_absent
        self._links: dict[Link, None] = {}
        self._by_id: dict[bytes, Link] = {}
        self._absent: dict[Link, Entry[Link]] = {}  # longest absent first
        self._expiries: Scheduler[Link] = Scheduler()
        self._only_link: Link | None = None
        self._was_behind = False  # our user had not dealt with all from that link, at the last look

    def links(self) -> Iterable[Link]:
        return self._links

    def target(self, peer: Peer | None) -> Link | None:
        return None if peer is None else peer._link

    # Arrivals

    def link_unknown(self, session: Session, *, wait_if_full: bool) -> Link | None:
        if session.link is None:
            if wait_if_full and self._why_no_room():
                return None  # the next frames may show that it has a place already
            self.attach(session, self._new_link(session))
        return session.link

    def link_plain(self, session: Session) -> Link:
        if self.inbox.is_overfull:
            raise RefusedError("too much from plain peers is waiting to be read")
        link = self.link_unknown(session, wait_if_full=False)
        assert link is not None
        self._take_only_place(link)
        link.plain = True
        self._report_repeats(link)
        return link

    def link_resuming(self, session: Session, peer_id: bytes, theirs: Resume) -> tuple[Link, Start]:
        stand_in, link = session.link, self._by_id.get(peer_id)
        if resumed := link is not None:
            self._check_return(session, link, theirs)
            self._take_back(link, stand_in)
        else:
            link = stand_in or self._new_link(session)
            self._take_only_place(link)
            link.id, link.peer_secret = peer_id, theirs.secret
            self._by_id[peer_id] = link
        link.attempt = theirs.attempt
        start = link.outbox.resume(theirs) if theirs.echo == link.secret else link.outbox.rewind()
        session.send(link.open().encode())
        if link is not stand_in:
            replaces = stand_in.peer if stand_in else None
            self.attach(session, link, resumed=resumed, replaces=replaces)
        self._report_repeats(link)
        return link, start

    def _report_repeats(self, link: Link) -> None:
        if link.repeats:
            self.inbox.post(Resending(link.peer, link.repeats))
            link.repeats = 0

    def _why_no_room(self) -> str | None:
        if len(self.dispatcher.connected) >= self._max_peers:
            return self._full
        if self._is_taken():
            return _TAKEN
        return None

    def _is_taken(self) -> bool:
        """With `once`, a link that went away before it delivered anything does not count."""
        link = self._only_link
        return link is not None and bool(link.session or link.intake.records or link.gone)

    def _new_link(self, session: Session) -> Link:
        if why := self._why_no_room():
            raise RefusedError(why)
        assert session.name is not None
        link = Link(session.name, self.pool)
        link.repeats = self.dispatcher.backlog_in_doubt
        self._links[link] = None
        self.dispatcher.admit(link)
        return link

    def _take_only_place(self, link: Link) -> None:
        if self._once:
            if self._is_taken():
                raise RefusedError(_TAKEN)
            before, self._only_link = self._only_link, link
            if before is not None:
                self._forget(before, DropReason.LEFT)

    def _check_return(self, session: Session, link: Link, theirs: Resume) -> None:
        if (
            not hmac.compare_digest(theirs.secret, link.peer_secret)
            or session.name != link.peer.name
        ):
            raise RefusedError("the resume has the wrong secret or name")
        if theirs.attempt <= link.attempt:
            raise RefusedError("it is an older connection, which the peer has replaced")
        if theirs.echo == link.secret and not link.outbox.is_possible(theirs):
            raise RefusedError("the resume is at an impossible position")
        if not (link.session or session.link) and len(self.dispatcher.connected) >= self._max_peers:
            raise RefusedError(self._full)

    def _take_back(self, link: Link, stand_in: Link | None) -> None:
        self.reconnects += 1
        if link.session is not None:
            link.session.end(Reason.REPLACED)
        self._absent.pop(link).cancel()
        if stand_in is not None:
            self.dispatcher.merge(stand_in, into=link)
            self._forget(stand_in, DropReason.LEFT)
            stand_in.peer._link = link

    def attach(
        self, session: Session, link: Link, *, resumed: bool = False, replaces: Peer | None = None
    ) -> None:
        super().attach(session, link, resumed=resumed, replaces=replaces)
        if self.room:
            self.room.enter(link)

    def rejoined(self, link: Link) -> None:
        if self.room:
            self.room.enter(link)

    # What peers say

    def deliver(self, link: Link, delivery: Delivery) -> None:
        if self.room:
            self.room.pass_on(link, delivery)
        else:
            super().deliver(link, delivery)

    def on_notice(self, link: Link, record: Record) -> None:
        if record.kind == records.END and not link.finished:
            link.finished = True
            if self.room:
                self.room.pass_on(link, Finished(link.peer))
            else:
                self.inbox.post(Finished(link.peer))

    # Departures

    def waits_out_hang_up(self, session: Session) -> bool:
        link = session.link
        if link is not None and link.id is None:  # it cannot resume, so it need hold nobody up
            self.dispatcher.drop(link, DropReason.LEFT)
        return link is not None

    def heard_bye(self, session: Session, link: Link) -> None:
        session.exchange = None
        self._forget(link, DropReason.LEFT)
        # Without an end of input it is a polite close, which v3 leaves to the deadline.
        if link.finished:
            session.end(Reason.FINISHED)

    def ended(self, session: Session, reason: Reason, detail: str) -> None:
        super().ended(session, reason, detail)
        if (link := session.link) is None:
            if reason in (Reason.PROTOCOL_ERROR, Reason.REFUSED):
                self.inbox.post(Rejected(str(session.address), detail))
            return
        if self.room and reason is not Reason.REPLACED:
            self.room.leave(link, timed_out=reason is Reason.TIMED_OUT)
        if link.gone or self.parted:
            return
        if link.id is None:
            self._forget(link, DropReason.LEFT)
            return
        lingering = link.finished and self._once
        self._was_behind = lingering and link.intake.confirmed < link.intake.messages
        patience = self.settings.linger if lingering else self._keep_absent
        self._absent[link] = self._expiries.after(patience, link)
        if len(self._absent) > self._max_peers and reason is not Reason.REPLACED:
            self._forget(next(iter(self._absent)), DropReason.EXPIRED)

    async def expire(self) -> None:
        """Free what is kept for the long absent. Their place stays, so nothing arrives twice."""
        async for entry in self._expiries:
            link = entry.value
            if link is not self._only_link:
                self.dispatcher.drop(link, DropReason.EXPIRED)
                link.intake.close(for_good=True)
            elif self._was_behind:  # the last confirmation is younger than the linger
                self._was_behind = link.intake.confirmed < link.intake.messages
                entry.reschedule(self.settings.linger)
            else:
                self._forget(link, DropReason.EXPIRED)

    def _forget(self, link: Link, reason: DropReason) -> None:
        self.dispatcher.drop(link, reason)
        self.dispatcher.changed.unpark_all()
        link.gone, link.dropped_for = True, reason
        link.intake.close(for_good=True)
        del self._links[link]
        self._by_id.pop(link.id or b"", None)
        if expiry := self._absent.pop(link, None):
            expiry.cancel()
        if self.room:
            self.room.leave(link, timed_out=False)
        if link is self._only_link:
            self.close()

    async def part(self, budget: float | None = None) -> None:
        if self.room:
            self.room.drain()
        await super().part(budget)

    def close(self) -> None:
        if not self.closed.is_set():
            if self.room:
                self.room.drain()
            self.dispatcher.seal()
            self.dispatcher.report_leftovers()
        super().close()

    async def take_leave(self) -> None:
        """Stay until those who have finished have heard so."""
        while any(link.finished for link in self._links):
            await self.dispatcher.changed.park()
