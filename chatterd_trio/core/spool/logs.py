"""All the logs in a store, and what has changed in them since it was last written."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from ...wire.records import Record
from .changes import CURSORS, LOGS, Changes, Contents, Row
from .shelf import Shelf
from .stored_log import Cursor, Kind, Place, StoredLog


class Logs:
    def __init__(self, contents: Contents) -> None:
        self.by_id: dict[int, StoredLog] = {}
        self.shared: dict[tuple[Kind, str], StoredLog] = {}
        self.filled: dict[StoredLog, None] = {}  # those that have rows
        self.shelf = Shelf()
        self.unstored: deque[Row] = deque()
        self.cost = self.unstored_cost = 0
        self.last_order = self.stored_order = contents.last_order
        self._changes = Changes()
        self._moved: dict[StoredLog | Cursor, None] = {}  # which are noted when changes are taken
        notes = contents.notes.get(LOGS, {})
        self._last_id = max(map(int, notes), default=0)
        for key, (kind, source, heard) in notes.items():
            if extent := contents.extents.get(int(key)):
                log = self._add(StoredLog(int(key), Kind(kind), source, extent))
                log.hear(Place.from_note(heard))
                self.filled[log], self.cost = None, self.cost + log.cost
            else:
                self.note(LOGS, key, None)

    def __iter__(self) -> Iterator[StoredLog]:
        return iter(self.by_id.values())

    def _add(self, log: StoredLog) -> StoredLog:
        self.by_id[log.id] = log
        if log.kind is not Kind.PRIVATE:
            self.shared[log.kind, log.source] = log
        return log

    def create(self, kind: Kind, source: str) -> StoredLog:
        self._last_id += 1
        log = self._add(StoredLog(self._last_id, kind, source))
        self._moved[log] = None
        return log

    def delete(self, log: StoredLog) -> None:
        del self.by_id[log.id]
        self.shared.pop((log.kind, log.source), None)
        self.filled.pop(log, None)
        self._moved.pop(log, None)
        self.cost -= log.cost
        self.shelf.discard(log.id, log.first.number, log.end.number)
        self._changes.trims[log.id] = log.end.number
        self.note(LOGS, str(log.id), None)

    def append(self, log: StoredLog, record: Record, said_at: float, said_by: int = 0) -> Row:
        self.last_order += 1
        self._changes.rows.append(row := log.append(record, self.last_order, said_at, said_by))
        self.unstored.append(row)
        self.filled[log] = None
        self.cost += record.cost
        self.unstored_cost += record.cost
        return row

    def trim(self, log: StoredLog) -> None:
        before = log.trim()
        if log.first is not before and log.id in self.by_id:
            self.cost -= log.first.cost - before.cost
            self.shelf.discard(log.id, before.number, log.first.number)
            self._changes.trims[log.id] = log.first.number
            if not log.cost:
                self.filled.pop(log, None)

    def note_cursor(self, cursor: Cursor) -> None:
        """It is new, or has moved."""
        self._moved[cursor] = self._moved[cursor.log] = None

    def forget(self, cursor: Cursor) -> None:
        self._moved.pop(cursor, None)
        self.note(CURSORS, _cursor_key(cursor), None)

    # The store

    def note(self, group: str, key: str, value: Any) -> None:
        self._changes.notes[group, key] = value

    @property
    def has_new_rows(self) -> bool:
        return bool(self._changes.rows)

    @property
    def has_changes(self) -> bool:
        return bool(self._moved or self._changes)

    def take_changes(self) -> Changes:
        for each in self._moved:
            if isinstance(each, Cursor):
                self.note(CURSORS, _cursor_key(each), each.confirmed.to_note())
            elif each.id in self.by_id:
                self.note(LOGS, str(each.id), [each.kind, each.source, each.heard.to_note()])
        changes, self._changes, self._moved = self._changes, Changes(), {}
        return changes

    def trims(self) -> Changes:
        """What frees space, for a store that is too full for the rest."""
        return Changes(trims={log.id: log.first.number for log in self if log.first.number})

    def note_stored(self, rows: list[Row]) -> dict[StoredLog, None]:
        """Returns the logs that have grown."""
        grown: dict[StoredLog, None] = {}
        for row in rows:
            self.unstored.popleft()
            self.unstored_cost -= row.record.cost
            self.stored_order = row.order
            if log := self.by_id.get(row.log):
                log.note_stored(row)
                self.shelf.put(row)
                grown[log] = None
        return grown


def _cursor_key(cursor: Cursor) -> str:
    return f"{cursor.reader} {cursor.log.id}"
