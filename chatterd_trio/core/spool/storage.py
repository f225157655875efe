"""A node's side of its store: what is to be written and read, and what follows from that."""

from typing import Any, Final, NamedTuple

from ...wire.control import Feature
from .. import history
from ..agenda import Agenda
from ..gathering import Gathering
from ..inbox import Inbox
from ..members import Members
from ..repeats import Repeats
from ..terms import Terms
from .changes import SEEN, Changes, Contents, seen_from, seen_key
from .sending import SpooledOutgoing, SpoolPressure
from .spool import Spool

_HISTORY_PART: Final = 8


class Stored(NamedTuple):
    """What a store held at the start, and the rules for it."""

    contents: Contents
    spool_bytes: int
    lets_absent_go: bool = False


class Storage:
    def __init__(
        self,
        stored: Stored,
        terms: Terms,
        seed: bytes,
        members: Members,
        inbox: Inbox,
        agenda: Agenda,
        gathering: Gathering | None,
        *,
        has_one_peer: bool,
    ) -> None:
        contents = stored.contents
        self.spool = spool = Spool(
            terms,
            contents,
            members,
            inbox,
            agenda,
            gathering,
            lets_absent_go=stored.lets_absent_go,
            history_bytes=min(history.MAX_BYTES, stored.spool_bytes // _HISTORY_PART),
        )
        self.outgoing = SpooledOutgoing(members, seed, spool, has_one_peer=has_one_peer)
        self.backpressure = SpoolPressure(terms, members, self.outgoing, spool, stored.spool_bytes)
        # One that takes a whole stream must not pass over what an earlier process has had of it.
        self.repeats = Repeats(
            None if Feature.ONCE in terms.features else seen_from(contents.notes)
        )
        self.bookmarks = {
            group: notes for group, notes in contents.notes.items() if not group.startswith(".")
        }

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
        return self.has_new_rows or bool(self.repeats.changed) or self.spool.logs.has_changes

    def take_changes(self, now: float) -> Changes:
        self.outgoing.seal(now)
        logs = self.spool.logs
        for key, span in self.repeats.take_changes().items():
            logs.note(SEEN, seen_key(*key), span)
        return logs.take_changes()
