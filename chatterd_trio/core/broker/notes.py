"""The stored places of all members of one name: a note for each process. It is stored data.

A process that has a note goes on from it, at any listener. A new one is the heir of another: of
the last with its state directory, or else of the last that is away. A namesake that seems present
may yet prove dead, so it is watched for a while as a rival.
"""

import json
from collections.abc import Callable
from typing import Final, NamedTuple

from ..spool.stored_log import Place

_MAX_ELDERS: Final = 4
_MAX_RIVALS: Final = 8
_MAX_SUCCEEDED: Final = 256


class Note(NamedTuple):
    attempt: int  # its count of connections, which exposes a listener that it has left
    listener: str  # empty while it is away
    place: Place
    missed: int  # messages before that which are gone, of which it may not have heard
    voice: str  # which its state directory keeps
    elders: dict[str, int]  # their voices, which it does not hear before those entries
    rivals: list[str]
    has_begun: bool  # to be sent anything
    may_return: bool = True  # it has not said goodbye
    has_heir: bool = False


class Notes:
    def __init__(self, data: bytes, is_alive: Callable[[str], bool], end: int) -> None:
        """`is_alive` is asked of listeners, and `end` is the number of the log's next entry."""
        self._end = end
        self._is_alive = is_alive
        self._notes: dict[str, Note] = {}  # by process, the latest to have linked last
        try:
            for process, fields in json.loads(data or b"{}").items():
                self._notes[process] = Note(**fields | {"place": Place.from_note(fields["place"])})
        except (ValueError, TypeError, LookupError, AttributeError):
            self._notes = {}

    def encode(self, max_bytes: int) -> bytes:
        notes = self._notes
        for process in [each for each in notes if notes[each].has_heir][:-_MAX_SUCCEEDED]:
            del notes[process]
        while len(data := self._dump()) > max_bytes:
            least_needed = sorted(
                notes, key=lambda k: (not notes[k].has_heir, notes[k].listener != "")
            )
            for process in least_needed[: len(notes) // 16 + 1]:
                del notes[process]
        return data

    def _dump(self) -> bytes:
        table = {k: n._asdict() | {"place": n.place.to_note()} for k, n in self._notes.items()}
        return json.dumps(table, separators=(",", ":")).encode()

    def forget(self, process: str, note: Note) -> None:
        if (old := self._notes.get(process)) and old.attempt <= note.attempt:
            del self._notes[process]

    def update(self, process: str, note: Note) -> Note:
        if (old := self._notes.get(process)) is None:
            if note.listener:  # or it may have finished elsewhere
                self._notes[process] = note
        elif old.attempt <= note.attempt:
            self._notes[process] = note._replace(has_heir=old.has_heir and not note.listener)
        return note

    def arrive(self, process: str, note: Note) -> Note:
        """`note` is that of a newcomer who is owed nothing. Returns what it is really owed."""
        notes, newcomer = self._notes, note
        if old := notes.get(process):
            note = old._replace(attempt=note.attempt, listener=note.listener, has_heir=False)
            if old.attempt > note.attempt:
                return note
            del notes[process]
        else:
            kin = [each for each in notes if notes[each].voice == note.voice]
            open_to_heirs = [each for each in notes if not notes[each].has_heir]
            if elders := kin or [each for each in open_to_heirs if self._is_away(each)]:
                note = self._inherit(elders[-1], note, is_kin=bool(kin))
            else:
                note = note._replace(rivals=open_to_heirs[-_MAX_RIVALS:])
        if note.place.at.number > self._end:  # JetStream has lost the end of its log
            note = note._replace(place=newcomer.place, missed=note.missed + 1)
        notes[process] = note
        return note

    def watch_rivals(self, note: Note) -> Note:
        """One that has begun can no longer go back, and only keeps others from inheriting."""
        notes = self._notes
        while True:
            rivals = [each for each in note.rivals if each in notes and not notes[each].has_heir]
            if (elder := next(filter(self._is_away, reversed(rivals)), None)) is None:
                return note._replace(rivals=rivals)
            heir = self._inherit(elder, note, is_kin=False)
            is_owed_more = not note.has_begun and heir.place < note.place
            note = heir if is_owed_more else note._replace(rivals=heir.rivals)

    def is_any_rival_behind(self, note: Note) -> bool:
        start = note.place.at.number
        rivals = filter(None, map(self._notes.get, note.rivals))
        return any(each.place.at.number < start for each in rivals)

    def _is_away(self, process: str) -> bool:
        return not self._is_alive(self._notes[process].listener)

    def _inherit(self, elder: str, note: Note, *, is_kin: bool) -> Note:
        """The elder keeps its note, if it may return after all."""
        old = self._notes[elder]
        if old.may_return and not (is_kin and self._is_away(elder)):
            self._notes[elder] = old._replace(has_heir=True)
        else:
            del self._notes[elder]
        elders = old.elders if is_kin else old.elders | {old.voice: self._end}
        # An elder that was still waiting to see its own elder leaves that wait too.
        return note._replace(
            place=old.place,
            missed=old.missed,
            elders=dict(list(elders.items())[-_MAX_ELDERS:]),
            rivals=[] if old.has_begun else old.rivals,
        )
