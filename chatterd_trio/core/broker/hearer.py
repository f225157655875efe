"""One member's way through the room's log, for as long as this listener has its link."""

import hashlib
import math

from ...wire.frames import to_bytes
from ..events import DropReason
from ..link import Link, LinkPhase
from ..spool.changes import Row
from ..spool.stored_log import Cursor
from ..spool.window import Window
from .log import as_voice
from .notes import Note


def voice_of(link: Link) -> bytes:
    """The same at every listener. It has the name in it, so that none can silence another."""
    family = link.lineage.id if link.lineage else link.secret
    return hashlib.blake2b(family + to_bytes(link.peer.name), digest_size=16).digest()


class Hearer:
    def __init__(self, link: Link, cursor: Cursor, now: float) -> None:
        self.link = link
        self.cursor = cursor
        self.key = hashlib.blake2b(to_bytes(link.peer.name), digest_size=16).hexdigest()
        self.since = now
        self.idle_at = -math.inf  # when it last had nothing to confirm
        self.window: Window | None = None  # once it is settled where it begins
        self.stored: Note | None = None
        self._muted: dict[int, float] = {}  # voices, each up to an entry

    def begin(self) -> None:
        self._muted[as_voice(voice_of(self.link))] = math.inf
        self.window = Window(self.link)
        self.window.route.cursors.append(self.cursor)
        self.window.miss(self.stored.missed if self.stored else 0)

    def is_own(self, row: Row) -> bool:
        return row.at.number < self._muted.get(row.said_by, 0)

    def note_idle(self, now: float) -> None:
        self.idle_at = now

    @property
    def has_finished(self) -> bool:
        """And has said goodbye, so that it needs its place no more."""
        link = self.link
        is_gone = link.phase is LinkPhase.GONE and link.feed.dropped_for is DropReason.LEFT
        return is_gone and link.finished

    @property
    def missed(self) -> int:
        """Messages before its place that are gone, of which it may not have heard."""
        if self.window is None:
            return self.stored.missed if self.stored else 0
        return self.window.missed + self.link.feed.unheard_gap

    @property
    def has_moved_on(self) -> bool:
        """From what is stored."""
        stored = self.stored
        return not stored or stored.place != self.cursor.confirmed or stored.missed != self.missed

    def note(self, listener: str) -> Note:
        """What should be stored now."""
        link, stored = self.link, self.stored
        return Note(
            link.attempt,
            listener if link.phase is LinkPhase.LINKED else "",
            self.cursor.confirmed,
            self.missed,
            stored.voice if stored else voice_of(link).hex(),
            stored.elders if stored else {},
            stored.rivals if stored else [],
            has_begun=bool(stored and stored.has_begun),
            may_return=link.phase is not LinkPhase.RETIRED or link.heir is not None,
        )

    def adopt(self, stored: Note) -> None:
        self.stored = stored
        if self.window is None:
            self.cursor.move_to(stored.place)
            self._muted = {int(voice, 16): until for voice, until in stored.elders.items()}
