"""The listener's role: who is admitted, who is taken back, and when the absent are let go."""

import hmac
import math
import weakref
from collections.abc import Iterable
from typing import Final

from ..wire import records
from ..wire.control import NO_SECRET, Feature, Greeting, Lineage, Resume
from ..wire.frames import check_name
from ..wire.records import Record
from .absences import Absences
from .agenda import Agenda
from .delivery import Delivery
from .events import DropReason, Finished, Reason, Rejected, Resending, StateReused
from .identity import Identity
from .inbox import Inbox
from .incoming import Incoming
from .link import Link, LinkPhase, is_reused
from .members import Members
from .names import Names
from .peer import Peer
from .return_wait import ReturnWait
from .role import RefusedError, Resumed
from .room import Room
from .succession import Succession
from .terms import Terms

_TAKEN: Final = "the listener serves one link only, and has one"


class ListenerRole:
    dials = False

    def __init__(
        self,
        terms: Terms,
        identity: Identity,
        members: Members,
        incoming: Incoming,
        inbox: Inbox,
        agenda: Agenda,
        *,
        room: Room | None,
        max_peers: int,
        keep_absent: float,
    ) -> None:
        self._terms = terms
        self._identity = identity
        self._members = members
        self._incoming = incoming
        self._inbox = inbox
        self._room = room
        self._max_peers = max_peers
        self._once = Feature.ONCE in terms.features
        self._links: dict[Peer, Link] = {}
        self._by_id: dict[bytes, Link] = {}
        # For sends to peers whose links are gone: who stands in their place, or why nobody does.
        self._gone = weakref.WeakKeyDictionary[Peer, Peer | DropReason]()
        self._absences = Absences(keep_for=keep_absent, max_places=max_peers)
        self._succession = Succession(members, agenda, terms.timeout)
        self._names = Names(has_spool=terms.has_store)
        self._only_link: Link | None = None
        self._return_wait = ReturnWait(linger=terms.linger, unfinished=keep_absent)
        self.is_done, self.is_watchful = False, room is not None
        self.due_at = math.inf
        self.reconnects = 0

    def links(self) -> Iterable[Link]:
        return (link for link in self._links.values() if link.phase is not LinkPhase.RETIRED)

    def known(self) -> Iterable[tuple[Link, Link | None]]:
        rows: dict[Link, Link | None] = {
            link: None for link in self._links.values() if not link.heir
        }
        for name, expected in self._names.expected.items():
            if len(holders := self._names.holders(name)) > 1 and expected in rows:
                del rows[expected]
                rows[holders[-2]] = expected
        return rows.items()

    def target(self, peer: Peer | str | None, now: float) -> Link | None:
        if peer is None:
            return None
        if isinstance(peer, str):
            return self._names.keeping(peer) or self._expect(peer, now)
        while (link := self._links.get(peer)) is None:
            if isinstance(fate := self._gone[peer], DropReason):
                return self._members.gone_target(peer, fate, now)
            peer = fate
        return link

    def named(self, name: str) -> Link | None:
        return self._names.linked(name)

    def _expect(self, name: str, now: float) -> Link:
        check_name(name)
        if expired := self._names.expected.get(name):
            self._forget(expired, DropReason.EXPIRED)
        link = self._members.expect(Peer(name), self._identity.new_secret(), now)
        self._links[link.peer] = link
        self._names.expect(link)
        self._absences.add(link, now)
        if surplus := self._absences.surplus:
            self._forget(surplus, DropReason.EXPIRED)
        self.due_at = min(self.due_at, self._absences.due_at)
        return link

    def _claim(self, link: Link) -> None:
        """Give a peer what was sent to its name while nobody had that."""
        expected = self._names.expected.get(link.peer.name)
        if expected and link.phase is LinkPhase.LINKED and not link.feed.dropped_for:
            self._members.fold(expected, into=link)
            self._forget(expected, DropReason.LEFT)

    def holders(self, peer: Peer | str, now: float) -> list[Link]:
        """The links that have what was sent to that peer, unless that has gone to an heir."""
        if isinstance(peer, str):
            return self._names.holders(peer)
        if (link := self.target(peer, now)) is None:
            raise KeyError(peer)
        return [link] if link.peer is peer and link.heir is None else []

    def stop_expecting(self, link: Link) -> None:
        if self._names.expected.get(link.peer.name) is link:
            self._forget(link, DropReason.LEFT)

    def restore(self, name: str, lineage: Lineage, now: float) -> Link:
        """A peer of an earlier process, which is absent until it dials this one."""
        link = self._members.new_link(Peer(name), self._identity.new_secret(), now)
        link.restore(lineage)
        self._links[link.peer] = link
        self._succession.restore(link)
        self._names.add(link)
        self._absences.add(link, now)
        self.due_at = self._absences.due_at
        return link

    # Arrivals

    def first_frames(self) -> bytes:
        return b""

    def answer(self, link: Link) -> bytes:
        link.intake.open()
        return link.position().encode()

    def has_place(self) -> bool:
        return not (self._is_full or self._is_overfull or self._is_taken)

    @property
    def _is_full(self) -> bool:
        return len(self._members.connected) >= self._max_peers

    @property
    def _is_overfull(self) -> bool:
        """While our user reads nothing, each peer that comes and goes leaves a little behind."""
        return self._incoming.is_overfull or (self._room is not None and self._room.is_overfull)

    @property
    def _is_taken(self) -> bool:
        """With `once`, a link that went away before anything crossed it does not count."""
        if (link := self._only_link) is None:
            return False
        is_used = link.intake.has_delivered or link.finished or link.feed.outbox.confirmed > 0
        return is_used or link.phase is not LinkPhase.ABSENT or link in self._members.connected

    def _refuse_if_full(self) -> None:
        if self._is_full:
            raise RefusedError(f"the limit on peers, {self._max_peers}, is reached")
        if self._is_overfull:
            raise RefusedError("too much is waiting to be read")

    def announce(self, name: str, now: float) -> Link:
        self._refuse_if_full()
        if self._is_taken:
            raise RefusedError(_TAKEN)
        link = self._members.new_link(Peer(name), self._identity.new_secret(), now)
        self._links[link.peer] = link
        return link

    def take_plain(self, link: Link, now: float) -> int:
        self._take_only_place(link)
        link.meet(None)
        self._names.add(link)
        self._claim(link)
        return link.feed.repeats

    def _take_only_place(self, link: Link) -> None:
        if self._once:
            if self._is_taken:
                raise RefusedError(_TAKEN)
            before, self._only_link = self._only_link, link
            self._return_wait.cancel()
            if before is not None:
                self._forget(before, DropReason.LEFT)

    def recognise(
        self, name: str, greeting: Greeting, theirs: Resume, *, is_in: bool
    ) -> Link | None:
        if (link := self._by_id.get(greeting.id)) is None:
            return None
        if not hmac.compare_digest(theirs.secret, link.peer_secret) or name != link.peer.name:
            raise RefusedError("the resume has the wrong secret or name")
        if theirs.attempt <= link.attempt:
            raise RefusedError("it is an older connection, which the peer has replaced")
        if theirs.echo == link.secret and not link.feed.outbox.is_possible(theirs):
            raise RefusedError("the resume is at an impossible position")
        if not (is_in or link in self._members.connected):
            self._refuse_if_full()
        return link

    def welcome_back(self, link: Link, announced: Link | None, now: float) -> None:
        self.reconnects += 1
        self._absences.remove(link)
        self._succession.come_back(link)
        if link is self._only_link:
            self._return_wait.cancel()
        if announced is not None:
            self._members.fold(announced, into=link)
            self._forget(announced, DropReason.LEFT)
            link.lane.follow(announced.lane)

    def resume(self, link: Link, greeting: Greeting, theirs: Resume, now: float) -> Resumed:
        is_new, self.is_watchful = link.phase is LinkPhase.ANNOUNCED, True
        if is_new:
            self._take_only_place(link)
        link.meet(greeting, theirs.secret)
        link.count_attempt(theirs.attempt)
        self._by_id[greeting.id] = link
        self._names.add(link)
        if is_new:
            if self._room:
                self._room.welcome(
                    link, theirs.echo if self._identity.has_issued(theirs.echo) else None
                )
            resumed = self._begin(link, theirs, now)
            needs_history = not link.feed.dropped_for
        elif theirs.echo == link.secret:
            resumed, needs_history = Resumed(link.feed.resume(theirs)), False
        else:
            link.trunk.forget_peer()  # it has been with another listener meanwhile
            needs_history = self._room is not None and self._room.return_from_elsewhere(link)
            resumed = Resumed(link.feed.rewind())
        is_asked = Feature.HISTORY in self._terms.features and greeting.history
        if is_asked and needs_history and theirs.echo == NO_SECRET:
            self._members.want_history[link] = greeting.history
        self._claim(link)
        return resumed

    def _begin(self, link: Link, theirs: Resume, now: float) -> Resumed:
        """A first START counts the messages that went to others, so a peer knows if it has all."""
        feed = link.feed
        if link.peer.guest:
            self._members.exclude(link)
            return Resumed(feed.rewind())
        if (relative := self._succession.relative(link)) and is_reused(
            link.lineage, relative.lineage
        ):
            self._inbox.post(StateReused(link.peer), link)
        if feed.dropped_for:  # it took that long to say who it is
            return Resumed(feed.rewind(base=feed.confirmed_serial))
        if elder := self._succession.arrive(link, now):
            if self._room:
                self._room.succeed(elder, link)
            outbox = elder.feed.outbox
            base = outbox.confirmed if elder.id else self._members.heard_from_spool
            start = feed.rewind(base=base - outbox.unheard_gap)
            repeats = max(feed.repeats, _in_doubt(elder))
            return Resumed(start, repeats * (not link.passes_over_repeats))
        is_of_earlier = theirs.echo != NO_SECRET and not self._identity.has_issued(theirs.echo)
        if is_of_earlier and not self._terms.has_store:
            self._members.recall(link)
            return Resumed(feed.rewind())
        base = feed.confirmed_serial + self._members.heard_from_spool
        return Resumed(feed.rewind(base=base), feed.repeats)

    def attached(self, link: Link) -> None:
        self.is_watchful = True
        self._claim(link)
        if self._room:
            self._room.enter(link)

    # What peers say

    def deliver(self, delivery: Delivery) -> None:
        if self._room:
            self._room.pass_on(delivery.link, delivery)
        else:
            self._inbox.put(delivery)

    def hear_notice(self, link: Link, record: Record) -> None:
        if record.kind == records.END and not link.finished:
            link.finish()
            if self._room:
                self._room.pass_on(link, Finished(link.peer))
            else:
                self._inbox.post(Finished(link.peer), link)

    # Departures

    def hear_goodbye(self, link: Link, now: float, *, is_incomplete: bool) -> None:
        is_done = link.peer.guest or (link.finished and not link.is_owed_alone)
        if is_done or link is self._only_link:
            self._forget(link, DropReason.LEFT)
            return
        # It was stopped or has left work undone, and what it is owed is kept for its next process.
        del self._by_id[link.id or b""]
        self._members.retire(link, heir=None)
        self._note_absence(link, heard_at=math.inf)
        if self._room:
            self._room.leave(link, timed_out=False)

    def waits_out_hang_up(self, link: Link | None, heard_at: float) -> bool:
        if link is not None and link.id is None:  # it cannot resume, so it need hold nobody up
            self._members.drop(link, DropReason.LEFT)
        elif link is not None and link.phase is LinkPhase.LINKED:
            link.move_to(LinkPhase.ABSENT)
            self._note_absence(link, heard_at)
        return link is not None

    def detached(self, link: Link, reason: Reason, now: float, *, heard_at: float) -> None:
        self.is_watchful = True
        if self._room and reason is not Reason.REPLACED:
            self._room.leave(link, timed_out=reason is Reason.TIMED_OUT)
        if link.phase is LinkPhase.GONE:
            return
        if link.id is None:
            self._forget(link, DropReason.LEFT)
            return
        if link.phase is LinkPhase.LINKED:
            link.move_to(LinkPhase.ABSENT)
            if reason is not Reason.REPLACED:
                self._note_absence(link, heard_at)
        if link is self._only_link:
            self._return_wait.begin(link, now)
            return
        self._absences.add(link, now)
        if reason is not Reason.REPLACED and (surplus := self._absences.surplus):
            self._forget(surplus, DropReason.EXPIRED)

    def _note_absence(self, link: Link, heard_at: float) -> None:
        heir = None if link.peer.guest else self._succession.leave(link, heard_at)
        if heir is not None and (repeats := _in_doubt(link) - heir.feed.repeats) > 0:
            self._inbox.post(Resending(heir.peer, repeats), heir)

    def failed(self, address: str, reason: Reason, detail: str, *, has_hung_up: bool) -> None:
        if reason in (Reason.PROTOCOL_ERROR, Reason.REFUSED):
            self._inbox.post(Rejected(address, detail))

    def advance(self, now: float) -> None:
        while link := self._absences.pop_expired(now):
            self._members.drop(link, DropReason.EXPIRED)
            self._incoming.close(link, for_good=True)
            if link.peer.guest:
                self._forget(link, DropReason.EXPIRED)
        if self._only_link is not None and self._return_wait.has_run_out(self._only_link, now):
            self._forget(self._only_link, DropReason.EXPIRED)
        self._succession.advance(now)
        due_at = self._absences.due_at
        if self._room:
            self._room.advance(now)
            while moved := self._room.take_moved():
                for link in moved:
                    self._forget(link, DropReason.EXPIRED)
                self._room.advance(now)
            due_at = min(due_at, self._room.due_at)
        self.due_at = min(due_at, self._return_wait.due_at, self._succession.due_at)
        self.is_watchful = self._room is not None or self._succession.due_at < math.inf

    def _forget(self, link: Link, reason: DropReason) -> None:
        self._members.drop(link, reason)
        self._members.let_go(link)
        self._incoming.close(link, for_good=True)
        del self._links[link.peer]
        self._gone[link.peer] = link.last_heir.peer if link.heir else reason
        if self._by_id.get(link.id or b"") is link:
            del self._by_id[link.id or b""]
        self._absences.remove(link)
        self._succession.forget(link)
        self._names.forget(link)
        if self._room:
            self._room.leave(link, timed_out=False)
        self.is_done |= link is self._only_link

    # Closing

    @property
    def owes_end(self) -> bool:
        if Feature.WILL_FINISH in self._terms.features:
            return any(self.links())
        return any(link.peer.once for link in self.links())

    @property
    def awaits_goodbyes(self) -> bool:
        return any(link.finished for link in self.links())

    def drain(self, now: float) -> None:
        if self._room:
            self._room.drain(now)


def _in_doubt(link: Link) -> int:
    return 0 if link.feed.dropped_for else link.feed.outbox.in_doubt
