"""When our members' places are stored. All of one name are read, changed and stored together.

A newcomer is sent nothing before its note is stored, so a listener's death never loses its place.
"""

import math
from collections.abc import Callable
from typing import Final, NamedTuple

from ..link import LinkPhase
from .hearer import Hearer
from .log import BrokerLog
from .notes import Note, Notes

_PERIOD: Final = 0.5
_NAMES_AT_ONCE: Final = 128
_MARGIN: Final = 2.0  # on a timeout, for the word of a rival's death to get here


class Revision(NamedTuple):
    key: str
    data: bytes
    notes: dict[Hearer, tuple[Note | None, bool]]  # and whether that one must wait for a rival


class Places:
    def __init__(
        self, own_id: bytes, log: BrokerLog, timeout: float, is_alive: Callable[[str], bool]
    ) -> None:
        self._id = own_id.hex()
        self._log = log
        self._patience = timeout + _MARGIN
        self._is_alive = is_alive
        self._changed: dict[str, dict[Hearer, None]] = {}  # by key, the longest waiting first
        self._urgent: dict[str, None] = {}
        self._last_round_at = -math.inf

    def review(self, hearer: Hearer) -> None:
        """A place that has only moved on can wait, since its loss means no more than repeats."""
        link, stored = hearer.link, hearer.stored
        is_here = link.phase is LinkPhase.LINKED
        if stored is None or bool(stored.listener) != is_here or hearer.has_finished:
            self._urgent[hearer.key] = None
        elif not (hearer.has_moved_on or (stored.rivals and is_here)):
            return
        self._changed.setdefault(hearer.key, {})[hearer] = None

    def hurry(self) -> None:
        self._urgent |= dict.fromkeys(self._changed)

    @property
    def due_at(self) -> float:
        if self._urgent:
            return -math.inf
        return self._last_round_at + _PERIOD if self._changed else math.inf

    def take_due(self, now: float) -> list[str]:
        """The keys to read. Each stays due until its revision is stored."""
        if now >= self._last_round_at + _PERIOD:
            self._last_round_at = now
            self._urgent |= dict.fromkeys(list(self._changed)[:_NAMES_AT_ONCE])
        return list(self._urgent)[:_NAMES_AT_ONCE]

    def has_newcomers(self, keys: list[str]) -> bool:
        return any(hearer.stored is None for key in keys for hearer in self._changed[key])

    def revise(
        self, key: str, data: bytes, last: int | None, max_bytes: int, now: float
    ) -> Revision:
        """`last` is JetStream's word on the log, from after `data` was read. Newcomers need it."""
        notes = Notes(data, self._is_alive, max((last or 0) + 1, self._log.end.number))
        revised = {}
        # Newcomers come last, so that they find their elders as those are now.
        for hearer in sorted(self._changed[key], key=lambda each: each.stored is None):
            if hearer.stored is not None or last is not None:
                revised[hearer] = self._revise(hearer, notes, now)
        return Revision(key, notes.encode(max_bytes), revised)

    def _revise(self, hearer: Hearer, notes: Notes, now: float) -> tuple[Note | None, bool]:
        process, note = (hearer.link.id or b"").hex(), hearer.note(self._id)
        if hearer.has_finished:
            notes.forget(process, note)
            return None, False
        if hearer.stored is None:
            note = notes.arrive(process, note)
        if note.listener:
            note = notes.watch_rivals(note)
            if now >= hearer.since + self._patience:
                note = note._replace(rivals=[])
        must_wait = not note.has_begun and notes.is_any_rival_behind(note)
        return notes.update(process, note._replace(has_begun=not must_wait)), must_wait

    def note_stored(self, revision: Revision) -> list[Hearer]:
        """Returns those whose notes it has."""
        hearers = self._changed.pop(revision.key)
        del self._urgent[revision.key]
        for hearer in hearers:
            if hearer in revision.notes:
                note, must_wait = revision.notes[hearer]
                if note is None:
                    continue
                hearer.adopt(note)
                if hearer.window is None and not must_wait:
                    hearer.begin()
            self.review(hearer)
        return list(revision.notes)
