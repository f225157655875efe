"""Our own user's way through the room's log, from when this listener started.

It has no stored place, and what it is shown has been confirmed to its speaker already.
"""

from collections import OrderedDict, deque
from typing import Final

from ...wire.frames import to_text
from ..delivery import Delivery, Series
from ..events import DropReason, Finished, Gap
from ..inbox import AHEAD_OF_USER
from ..incoming import Incoming
from ..inlet import Inlet
from ..link import Link
from ..messages import Origin
from ..peer import Peer
from ..spool.changes import Row
from ..spool.route import Route
from ..spool.stored_log import Place
from ..store import Basis
from .log import BrokerLog, as_voice

READER: Final = 0  # no peer has this id
_MAX_SPEAKERS: Final = 16384
_MAX_ENDINGS: Final = 65536


class View:
    def __init__(self, basis: Basis, incoming: Incoming, log: BrokerLog, now: float) -> None:
        self._basis = basis
        self._incoming = incoming
        self._log = log
        self._own_voice = as_voice(basis.id)
        self._room = Peer(basis.terms.name)
        self._route, self._cursor = Route(), log.cursor(READER, Place(log.end))
        self._route.cursors.append(self._cursor)
        self._inlet = Inlet()
        self._speakers: OrderedDict[int, Link] = OrderedDict()
        self._shown: deque[Delivery] = deque()  # and not dealt with
        self._shown_cost = 0
        self._endings: deque[tuple[int, Finished]] = deque()
        self.active_at = now

    @property
    def is_overfull(self) -> bool:
        """While our user reads nothing, each member that finishes leaves a notice behind."""
        return len(self._endings) >= _MAX_ENDINGS

    def note_speaker(self, voice: int, link: Link) -> None:
        self._speakers[voice] = link
        self._speakers.move_to_end(voice)
        if len(self._speakers) > _MAX_SPEAKERS:
            self._speakers.popitem(last=False)

    def post_behind(self, number: int, notice: Finished) -> None:
        self._endings.append((number, notice))

    def advance(self, now: float) -> None:
        inbox, log, route, cursor = self._basis.inbox, self._log, self._route, self._cursor
        shown, before = self._shown, cursor.next
        while shown and shown[0].dealt == shown[0].record.count:
            self._shown_cost -= shown.popleft().record.cost
        while (
            cursor.has_rows
            and inbox.waiting_weight < AHEAD_OF_USER
            and self._shown_cost < self._basis.terms.buffer_bytes
            and route.peek(log.shelf, AHEAD_OF_USER)
        ):
            if cursor.is_at_hole:
                inbox.post(Gap(self._room, cursor.leap()))
            elif row := route.take(cursor, lambda row: row.said_by == self._own_voice):
                self._show(row, now)
                route.confirm(row.record.count)
            else:
                route.confirm(0)
        if cursor.next is not before or not cursor.has_rows:
            self.active_at = now
            if cursor not in log.holders and log.end.cost - cursor.tail < log.lead:
                log.holders.watch(cursor)
        while self._endings and self._endings[0][0] < cursor.next.at.number:
            inbox.post(self._endings.popleft()[1])

    def _show(self, row: Row, now: float) -> None:
        record = row.record
        sender = to_text(record.speaker) or self._room.name
        if (link := self._speakers.get(row.said_by)) is None:
            link = self._basis.members.gone_target(Peer(sender), DropReason.LEFT, now)
            self.note_speaker(row.said_by, link)
        origin = Origin(record.origin, row.source or None)
        series = Series(sender, origin, record.number, record.number)
        self._shown.append(self._incoming.admit_free(link, self._inlet, series, record))
        self._shown_cost += record.cost
        self._basis.inbox.put(self._shown[-1])
