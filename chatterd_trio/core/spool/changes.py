"""What is asked of a store, and what it holds: rows in numbered logs, and small notes by key."""

from typing import Any, Final, NamedTuple

import attrs

from ...wire.records import Record
from ..log import Position

# The groups of notes that the core keeps. All others are the user's bookmarks.
LOGS: Final = ".log"
READERS: Final = ".reader"
CURSORS: Final = ".cursor"
SEEN: Final = ".seen"

Notes = dict[str, dict[str, Any]]  # by group and key; each value is fit for JSON


class Row(NamedTuple):
    log: int
    at: Position
    order: int  # among the rows of all logs
    record: Record
    said_at: float  # by the wall clock, since it is only shown, and also by later processes
    said_by: int = 0  # the reader that said it in a room, which does not hear it back
    source: str = ""  # the followed file of a member, in a room on NATS


@attrs.define
class Changes:
    """A store takes all of them or none."""

    rows: list[Row] = attrs.Factory(list)
    notes: dict[tuple[str, str], Any] = attrs.Factory(dict)  # None deletes one
    trims: dict[int, int] = attrs.Factory(dict)  # for a log, the first number that is to stay

    def __bool__(self) -> bool:
        return bool(self.rows or self.notes or self.trims)


class Contents(NamedTuple):
    """All that is needed of a store at the start, which of its rows is only a room's history."""

    notes: Notes
    extents: dict[int, tuple[Position, Position]]  # of each log that has rows
    last_order: int
    recent: list[Row]


def seen_key(sender: str, origin: bytes) -> str:
    return f"{origin.hex()} {sender}"


def seen_from(notes: Notes) -> dict[tuple[str, bytes], tuple[int, int]]:
    pairs = ((key.split(" ", 1), span) for key, span in notes.get(SEEN, {}).items())
    return {(sender, bytes.fromhex(origin)): (low, high) for (origin, sender), (low, high) in pairs}
