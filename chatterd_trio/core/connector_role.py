"""The connector's role: one link, to whoever answers at the address."""

import math
from collections.abc import Iterable

from ..wire import records
from ..wire.channels import LONGEST_TEXT
from ..wire.control import ID_SIZE, NO_SECRET, Feature, Greeting, Resume
from ..wire.frames import to_text
from ..wire.records import Record
from .delivery import Delivery
from .events import (
    CHANGES,
    Change,
    DialFailed,
    Finished,
    Incomplete,
    Presence,
    Reason,
    RoomRestarted,
    StateReused,
)
from .identity import Identity
from .inbox import Inbox
from .link import Link, LinkPhase, is_reused
from .members import Members
from .peer import Peer
from .return_wait import ReturnWait
from .role import IncompleteError, Resumed
from .terms import Terms


def why_no_join(*, has_hung_up: bool, is_secure: bool | None) -> str:
    """`is_secure` is None if our settings are known to be right."""
    what = f"it {'hung up' if has_hung_up else 'went silent'} before joining"
    hint = "accept our certificate and name" if is_secure else "want TLS, with a key"
    return what if is_secure is None else f"{what} (does it {hint}?)"


class ConnectorRole:
    dials = True

    def __init__(
        self,
        terms: Terms,
        identity: Identity,
        members: Members,
        inbox: Inbox,
        *,
        peer_name: str,
        fast_redial: bool,
        is_secure: bool,
        keep_absent: float,
        now: float,
    ) -> None:
        self._terms = terms
        self._members = members
        self._inbox = inbox
        self._fast_redial = fast_redial
        self._is_secure: bool | None = is_secure
        self._once = Feature.ONCE in terms.features
        self.link = members.new_link(Peer(peer_name), identity.new_secret(), now)
        self._name = peer_name
        self._peers = {self.link.peer}
        self._return_wait = ReturnWait(linger=terms.linger, unfinished=math.inf)
        self._keep_absent = keep_absent
        self._streams_end_at = math.inf
        self._is_in_room = False
        self._is_expected = False  # a listener knows this link, and has not said goodbye
        self.is_done = False
        self.is_watchful = self._once
        self.due_at = math.inf
        self.reconnects = 0

    def links(self) -> Iterable[Link]:
        return (self.link,)

    def known(self) -> Iterable[tuple[Link, None]]:
        return ((self.link, None),)

    def target(self, peer: Peer | str | None, now: float) -> Link:
        if not (peer is None or peer in self._peers or peer in (self._name, self.link.peer.name)):
            raise KeyError(peer)
        return self.link

    def named(self, name: str) -> Link | None:
        return self.target(name, 0)

    def count_redial(self) -> None:
        self.reconnects += 1

    # The handshake

    def first_frames(self) -> bytes:
        self.link.count_attempt(self.link.attempt + 1)
        self.link.intake.open()
        return self.link.position().encode()

    def answer(self, link: Link) -> bytes:
        return b""

    def has_place(self) -> bool:
        return True

    def announce(self, name: str, now: float) -> Link:
        if name != self.link.peer.name:
            self._peers = {self.link.peer}
            self.link.rename(name)
            self._peers.add(self.link.peer)
        self._is_secure = None
        self._return_wait.cancel()
        return self.link

    def take_plain(self, link: Link, now: float) -> int:
        self._meet_stranger(None, NO_SECRET)
        self._is_expected = False
        self._members.start_over(link, now)
        return 0

    def recognise(
        self, name: str, greeting: Greeting, theirs: Resume, *, is_in: bool
    ) -> Link | None:
        is_known = self.link.id is not None and theirs.secret == self.link.peer_secret
        return self.link if is_known else None

    def welcome_back(self, link: Link, announced: Link | None, now: float) -> None:
        self._return_wait.cancel()

    def resume(self, link: Link, greeting: Greeting, theirs: Resume, now: float) -> Resumed:
        self._is_expected, self._streams_end_at = True, math.inf
        if link.id is None or theirs.secret != link.peer_secret:
            self._meet_stranger(greeting, theirs.secret)
            return Resumed(self._members.start_over(link, now))
        link.meet(greeting, theirs.secret)
        if theirs.echo == link.secret and link.feed.outbox.is_possible(theirs):
            return Resumed(link.feed.resume(theirs))
        return Resumed(link.feed.rewind())

    def _meet_stranger(self, greeting: Greeting | None, secret: bytes) -> None:
        """Whoever answered knows nothing of what went before."""
        link = self.link
        if self._is_cut_short or (self._once and link.finished):
            raise IncompleteError("the sender restarted in mid-transfer")
        lineage = greeting and greeting.lineage
        if is_reused(lineage, link.lineage):
            self._inbox.post(StateReused(link.peer))
        is_same = lineage and link.lineage and lineage.id == link.lineage.id
        if self._is_in_room and link.id != (greeting and greeting.id) and not is_same:
            self._inbox.post(RoomRestarted(link.peer))
        self._is_in_room = False
        link.meet(greeting, secret)

    @property
    def _is_cut_short(self) -> bool:
        link = self.link
        needs_whole = self._terms.needs_whole_stream(link.features)
        return needs_whole and link.intake.has_delivered and not link.finished

    # The link's life

    def attached(self, link: Link) -> None:
        pass

    def deliver(self, delivery: Delivery) -> None:
        self._inbox.put(delivery)

    def hear_notice(self, link: Link, record: Record) -> None:
        if change := CHANGES.get(record.kind):
            self._is_in_room = True
            names = record.messages() if change is Change.PRESENT else [record.speaker]
            self._inbox.post(Presence(change, tuple(map(to_text, names))))
        elif record.kind == records.SOURCE:
            link.inlet.name_source(
                record.body[:ID_SIZE], to_text(record.body[ID_SIZE:][:LONGEST_TEXT])
            )
        elif record.kind == records.END and not link.finished:
            link.finish()
            self._inbox.post(Finished(link.peer))

    def hear_goodbye(self, link: Link, now: float, *, is_incomplete: bool) -> None:
        self._is_expected = False
        link.trunk.reset_all("the peer has left")
        if is_incomplete:
            # Any other connector keeps its lines for a listener that will take the rest.
            self.is_done |= self._members.has_ended or Feature.WILL_FINISH in self._terms.features
        elif self._is_cut_short:
            self._inbox.post(Incomplete(link.peer, "the peer left before the end of its input"))
            self.is_done = True
        self.is_done |= self._once

    def waits_out_hang_up(self, link: Link | None, heard_at: float) -> bool:
        return not self._fast_redial

    def detached(self, link: Link, reason: Reason, now: float, *, heard_at: float) -> None:
        if link.phase is LinkPhase.LINKED:
            link.move_to(LinkPhase.ABSENT)
        if len(link.trunk):
            self._streams_end_at = min(self._streams_end_at, now + self._keep_absent)
            self.due_at = min(self.due_at, self._streams_end_at)
        if self._once:
            self.is_done |= link.peer.plain
            self._return_wait.begin(link, now)

    def failed(self, address: str, reason: Reason, detail: str, *, has_hung_up: bool) -> None:
        self.link.intake.close(keep_torn=True)
        if reason in (Reason.TIMED_OUT, Reason.HUNG_UP):
            detail = why_no_join(has_hung_up=has_hung_up, is_secure=self._is_secure)
        if reason is not Reason.CLOSED:
            self._inbox.post(DialFailed(detail, reason is Reason.TIMED_OUT, address))

    def advance(self, now: float) -> None:
        self.is_done |= self._return_wait.has_run_out(self.link, now)
        if now >= self._streams_end_at:
            self._streams_end_at = math.inf
            self.link.trunk.reset_all("the peer was away for too long")
        self.due_at = min(self._return_wait.due_at, self._streams_end_at)

    # Closing

    @property
    def owes_end(self) -> bool:
        return self._is_expected or (self.link.peer.plain and self.link in self._members.connected)

    @property
    def awaits_goodbyes(self) -> bool:
        return False

    def drain(self, now: float) -> None:
        pass
