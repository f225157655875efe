"""Our members' way through the room's log: from its rows to their links.

A member holds the log, and so can make speakers wait, unless it has stalled or has fallen too far
behind already. JetStream lets go of the oldest whoever needs it, which is then a gap.
"""

from typing import Final

from ..events import DropReason
from ..link import Link, LinkPhase
from ..log import Position
from ..spool.changes import Row
from ..spool.lull import Lull
from ..spool.stored_log import Place
from ..store import Basis
from .hearer import Hearer
from .log import BrokerLog
from .places import Places, Revision

_START: Final = slice(4, 10)  # behind the room's mark


class Hearers:
    def __init__(self, basis: Basis, log: BrokerLog, places: Places) -> None:
        self._members = basis.members
        self._agenda = basis.agenda
        self._epoch = basis.terms.epoch
        self._log = log
        self._places = places
        self._by_id: dict[int, Hearer] = {}  # that of its peer
        self._due: dict[Link, None] = {}
        self._lull = Lull(basis.agenda)
        self._is_all_due = False
        self._starts: dict[Link, Place] = {}

    def wake(self, readers: dict[int, None]) -> None:
        self._due |= {self._by_id[each].link: None for each in readers if each in self._by_id}

    def wake_all(self, new_cost: int = 0) -> None:
        self._is_all_due = True
        self._lull.note_new_rows(new_cost, len(self._by_id))

    def note_stored(self, revision: Revision) -> None:
        self._due |= {hearer.link: None for hearer in self._places.note_stored(revision)}

    def note_closing(self, now: float) -> None:
        self.advance(now, ends_at=None)
        self._places.hurry()

    def welcome(self, link: Link, earlier_secret: bytes | None) -> None:
        """A member echoes its last secret to any listener, so that says where it first joined.

        It goes back there if it has no note, as when its listener died before storing one.
        """
        hearer = self._by_id.pop(link.peer.id, None)
        place = hearer.cursor.confirmed if hearer else Place(self._log.end)
        if earlier_secret is not None:
            place = min(place, Place(Position(max(int.from_bytes(earlier_secret[_START]), 1))))
        secret = bytearray(link.secret)
        secret[_START] = place.at.number.to_bytes(_START.stop - _START.start)
        link.renew_secret(bytes(secret))
        self._starts[link], self._due[link] = place, None

    def start_over(self, link: Link) -> None:
        """Its window and its place are stale, and another listener has stored a later one."""
        if hearer := self._by_id.pop(link.peer.id, None):
            self._log.holders.unwatch(hearer.cursor)
            self._starts[link] = hearer.cursor.confirmed
            self._members.drop(link, DropReason.LEFT)

    def active_at(self, reader: int) -> float:
        hearer = self._by_id[reader]
        return max(hearer.link.progress_at, hearer.idle_at)

    def holding(self, link: Link) -> tuple[int, float | None]:
        """See Outgoing.holding."""
        if (hearer := self._by_id.get(link.peer.id)) is None or hearer.window is None:
            return 0, None
        if (oldest := hearer.window.route.oldest_said_at) is None:
            return 0, None
        unread = max(self._log.end.messages - hearer.cursor.next.messages, 0)
        return link.feed.unconfirmed + unread, oldest - self._epoch

    def advance(self, now: float, *, ends_at: int | None) -> None:
        """Once the log has been read up to `ends_at`, members are told of our end of input."""
        if self._is_all_due and not self._lull.is_on(now):
            self._is_all_due, connected = False, self._members.connected
            self._due |= {
                each.link: None for each in self._by_id.values() if each.link in connected
            }
        while self._take_due():
            due, self._due = self._due, {}
            for link in due:
                if hearer := self._by_id.get(link.peer.id) or self._add(link, now):
                    self._follow(hearer, now, ends_at)
        self._lull.note_pass(now)

    def _take_due(self) -> bool:
        if relieved := self._agenda.take_relieved():
            self._agenda.relieve(None)
            self._due |= {link: None for link in relieved if link is not None}
        return bool(self._due)

    def _add(self, link: Link, now: float) -> Hearer | None:
        place = self._starts.pop(link, Place(self._log.end))
        if link.peer.guest or link not in self._members.connected or link.phase is LinkPhase.GONE:
            return None
        self._by_id[link.peer.id] = hearer = Hearer(
            link, self._log.cursor(link.peer.id, place), now
        )
        return hearer

    def _follow(self, hearer: Hearer, now: float, ends_at: int | None) -> None:
        link, log, cursor = hearer.link, self._log, hearer.cursor
        if link.peer.plain and hearer.window is None:
            hearer.begin()  # it cannot say who it is, so it has no place to keep
        if (window := hearer.window) is not None:
            window.confirm()
            if cursor.has_rows and self._lull.is_on(now):
                self._is_all_due = True
            elif window.is_ready(self._members):
                self._fill(hearer, now, ends_at)
        is_here = link.phase is LinkPhase.LINKED
        if link.id is not None and not link.peer.guest:
            self._places.review(hearer)
        if link.phase in (LinkPhase.GONE, LinkPhase.RETIRED) or link.peer.guest:
            log.holders.unwatch(cursor)
            if link.phase is LinkPhase.GONE or link.peer.guest:
                del self._by_id[link.peer.id]
        elif (
            window
            and is_here
            and cursor not in log.holders
            and log.end.cost - cursor.tail < log.lead
        ):
            log.holders.watch(cursor)

    def _fill(self, hearer: Hearer, now: float, ends_at: int | None) -> None:
        members, log, window = self._members, self._log, hearer.window
        assert window is not None
        if log.history is not None and (count := members.want_history.pop(hearer.link, 0)):
            at, within = hearer.cursor.confirmed

            def owed_from(row: Row) -> int:
                if hearer.is_own(row) or row.at.number > at.number:
                    return 0
                return within if row.at.number == at.number else row.record.count

            members.tell_first(hearer.link, log.history.last(count, owed_from), now)
        if not window.route.is_flying:
            hearer.note_idle(now)
        window.fill(members, log.shelf, hearer.is_own, now)
        window.confirm()  # what it has said itself needs no answer
        if ends_at is not None and log.end.number > ends_at:
            window.end_if_drained(members, now)
