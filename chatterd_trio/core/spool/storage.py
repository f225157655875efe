"""A node's side of its store: what is to be written and read, and what follows from that."""

from typing import Any, Final, NamedTuple

from ...wire.control import Feature
from .. import history
from ..store import Basis, Restore, Store
from .changes import SEEN, Changes, Contents, seen_from, seen_key
from .dispatch import Dispatch
from .sending import SpooledOutgoing, SpoolPressure

_HISTORY_PART: Final = 8


class Stored(NamedTuple):
    """What a store held at the start, and the rules for it."""

    contents: Contents
    spool_bytes: int
    lets_absent_go: bool = False


class SpoolStore(Store):
    is_lasting = True
    outgoing: SpooledOutgoing
    backpressure: SpoolPressure

    def __init__(self, stored: Stored, basis: Basis) -> None:
        terms, members, contents = basis.terms, basis.members, stored.contents
        self.spool = spool = Dispatch(
            basis,
            contents,
            lets_absent_go=stored.lets_absent_go,
            history_bytes=min(history.MAX_BYTES, stored.spool_bytes // _HISTORY_PART),
        )
        outgoing = SpooledOutgoing(members, basis.id, spool, has_one_peer=basis.dials)
        pressure = SpoolPressure(terms, members, outgoing, spool, stored.spool_bytes)
        # One that takes a whole stream must not pass over what an earlier process has had of it.
        seen = None if Feature.ONCE in terms.features else seen_from(contents.notes)
        super().__init__(basis, outgoing, pressure, seen)
        self.after_step, self.attend = spool.advance, spool.attend
        self._repeats = self.incoming.repeats
        self._contents: Contents | None = contents
        self.bookmarks = {
            group: notes for group, notes in contents.notes.items() if not group.startswith(".")
        }

    def restore_peers(self, restore: Restore | None) -> None:
        contents, self._contents = self._contents, None
        assert contents is not None
        self.spool.readers.restore(contents, restore)

    def bookmark(self, group: str, key: str, value: Any) -> None:
        notes = self.bookmarks.setdefault(group, {})
        if value is None:
            notes.pop(key, None)
        else:
            notes[key] = value
        self.spool.logs.note(group, key, value)

    @property
    def has_new_rows(self) -> bool:
        return bool(self.outgoing.batch.size) or self.spool.logs.has_new_rows

    @property
    def has_changes(self) -> bool:
        return self.has_new_rows or bool(self._repeats.changed) or self.spool.logs.has_changes

    def take_changes(self, now: float) -> Changes:
        self.outgoing.seal(now)
        logs = self.spool.logs
        for key, span in self._repeats.take_changes().items():
            logs.note(SEEN, seen_key(*key), span)
        return logs.take_changes()
