"""One member's way through the room's log, for as long as this listener has its link."""

import hashlib
import math

from ...wire.frames import to_bytes
from ..link import Link, LinkPhase
from ..spool.stored_log import Cursor, Place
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
        self.voices: set[int] = set()
        self.stored: Note | None = None

    def begin(self) -> None:
        self.voices.add(as_voice(voice_of(self.link)))
        self.window = Window(self.link)
        self.window.route.cursors.append(self.cursor)

    def note_idle(self, now: float) -> None:
        self.idle_at = now

    @property
    def has_finished(self) -> bool:
        return self.link.phase is LinkPhase.GONE and self.link.finished

    def note(self, listener: str) -> Note:
        """What should be stored now."""
        link, stored = self.link, self.stored
        return Note(
            link.attempt,
            listener if link.phase is LinkPhase.LINKED else "",
            self.cursor.confirmed,
            stored.voices if stored else [voice_of(link).hex()],
            stored.rivals if stored else [],
            may_return=link.phase is not LinkPhase.RETIRED or link.heir is not None,
        )

    def note_stored(self, note: Note, latest: Place) -> None:
        """It begins no later than `latest`, in case JetStream has lost the end of its log."""
        self.stored = note
        self.voices.update(as_voice(bytes.fromhex(each)) for each in note.voices)
        if self.window is None:
            self.cursor.move_to(min(note.place, latest))
