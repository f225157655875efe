"""Rows and notes, in SQLite. A commit is on disk when it returns.

Whatever may pass, such as a full disk, is an OSError. Damage is a StateError.
"""

import contextlib
import errno
import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from typing import Any, Final

import xxhash

from ..core.log import Position
from ..core.spool.changes import Changes, Contents, Notes, Row
from ..wire.frames import to_bytes, to_text
from ..wire.records import OVERHEAD, Record
from . import forks
from .errors import damaged

_PAGE: Final = 16 << 10
_WAL_BYTES: Final = 32 << 20
_SPARE_BYTES: Final = 16 << 20  # free pages that are kept for reuse while there are rows
_VACUUM_STEP: Final = 32 << 20
_HEADROOM: Final = 1 << 20

_SCHEMA: Final = """
CREATE TABLE notes (
    kind TEXT NOT NULL, key BLOB NOT NULL, value TEXT NOT NULL, checksum INTEGER NOT NULL,
    UNIQUE (kind, key)
);
CREATE TABLE rows (
    id INTEGER PRIMARY KEY, log INTEGER NOT NULL,
    number INTEGER NOT NULL, cost INTEGER NOT NULL, messages INTEGER NOT NULL,
    said_at_ms INTEGER NOT NULL, said_by INTEGER NOT NULL,
    kind INTEGER NOT NULL, count INTEGER NOT NULL, speaker BLOB NOT NULL,
    origin BLOB NOT NULL, first INTEGER NOT NULL, checksum INTEGER NOT NULL, body BLOB NOT NULL,
    UNIQUE (log, number)
);
"""
_EDGE: Final = "SELECT number, cost, messages, count, length(body) FROM rows WHERE log = ?"
_PASSING: Final = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_READONLY: errno.EROFS,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
}


def _checksum(fields: tuple[Any, ...], body: bytes = b"") -> int:
    return xxhash.xxh3_64_intdigest(body, xxhash.xxh3_64_intdigest(ascii(fields).encode())) >> 1


def _flat(row: Row) -> tuple[Any, ...]:
    record = row.record
    place = row.order, row.log, *row.at, round(row.said_at * 1000), row.said_by
    fields = *place, record.kind, record.count, record.speaker, record.origin, record.number
    return *fields, _checksum(fields, record.body), record.body


class Database:
    def __init__(self, path: str) -> None:
        self._path = path
        self._folder = os.path.dirname(path)
        self._lock = forks.lock_for(path)
        self.has_spare_pages = False
        with self._translating():
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.DatabaseError, ValueError, TypeError) as error:
            if code := _PASSING.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
                raise OSError(code, os.strerror(code)) from error
            raise damaged(self._folder, error) from error

    def _number(self, query: str) -> int:
        return int(self._db.execute(query).fetchone()[0] or 0)

    def version(self) -> int:
        """0 if it is new. This writes nothing."""
        with self._translating():
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            return self._number("PRAGMA user_version")

    def prepare(self, *, new_version: int | None) -> None:
        with self._translating():
            if new_version:
                self._db.executescript(
                    f"PRAGMA page_size = {_PAGE}; PRAGMA auto_vacuum = INCREMENTAL;"
                    f"BEGIN; {_SCHEMA} PRAGMA user_version = {new_version}; COMMIT;"
                )
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                f"PRAGMA wal_autocheckpoint = {_WAL_BYTES // _PAGE};"
                f"PRAGMA journal_size_limit = {2 * _WAL_BYTES}; PRAGMA temp_store = MEMORY;"
            )

    def load(self) -> Contents:
        db, extents = self._db, {}
        notes: Notes = {}
        with self._translating():
            for kind, key, value, checksum in db.execute("SELECT * FROM notes ORDER BY rowid"):
                if checksum != _checksum((kind, key, value)):
                    raise ValueError("a note has the wrong checksum")
                notes.setdefault(kind, {})[to_text(key)] = json.loads(value)
            log = 0
            while log := self._number(f"SELECT min(log) FROM rows WHERE log > {log}"):
                first = db.execute(f"{_EDGE} ORDER BY number LIMIT 1", [log]).fetchone()
                last = db.execute(f"{_EDGE} ORDER BY number DESC LIMIT 1", [log]).fetchone()
                number, cost, messages, count, size = last
                end = Position(number + 1, cost + size + OVERHEAD, messages + count)
                extents[log] = Position(*first[:3]), end
            return Contents(notes, extents, self._number("SELECT max(id) FROM rows"), [])

    def latest(self, log: int, cost: int) -> list[Row]:
        """Its rows from that cost on."""
        before = f"FROM rows WHERE log = {log} AND cost < {cost} ORDER BY number DESC LIMIT 1"
        with self._translating():
            number = self._number(f"SELECT (SELECT number + 1 {before})")
        return self.read(log, number, sys.maxsize)

    def read(self, log: int, number: int, size: int) -> list[Row]:
        """From that number on, about `size` bytes, or none if it has been trimmed."""
        rows = []
        query = "SELECT * FROM rows WHERE log = ? AND number >= ? ORDER BY number"
        with (
            self._translating(),
            contextlib.closing(self._db.execute(query, (log, number))) as found,
        ):
            for *fields, checksum, body in found:
                if checksum != _checksum(tuple(fields), body):
                    raise ValueError("a record has the wrong checksum")
                order, _, *at, said_at_ms, said_by, kind, count, speaker, origin, first = fields
                record = Record(kind, body, count, speaker).tag(origin, first)
                rows.append(Row(log, Position(*at), order, record, said_at_ms / 1000, said_by))
                if (size := size - record.cost) <= 0:
                    break
        return rows

    def commit(self, changes: Changes) -> None:
        if changes.rows:
            self._check_space(sum(row.record.cost for row in changes.rows))
        kept, gone = [], []
        for (kind, key), value in changes.notes.items():
            if value is None:
                gone.append((kind, to_bytes(key)))
            else:
                note = kind, to_bytes(key), json.dumps(value, separators=(",", ":"))
                kept.append((*note, _checksum(note)))
        trims = list(changes.trims.items())
        rows = (row for row in changes.rows if row.at.number >= changes.trims.get(row.log, 0))
        with self._translating(), self._db as db:
            db.execute("BEGIN")
            db.executemany("DELETE FROM rows WHERE log = ? AND number < ?", trims)
            db.executemany(f"REPLACE INTO rows VALUES (?{', ?' * 13})", map(_flat, rows))
            db.executemany("DELETE FROM notes WHERE kind = ? AND key = ?", gone)
            db.executemany("REPLACE INTO notes VALUES (?, ?, ?, ?)", kept)
        self.has_spare_pages |= bool(trims)

    def _check_space(self, size: int) -> None:
        """SQLite would fill the disk with its log, and then have no space to empty that again."""
        status = os.statvfs(self._folder)
        free = (status.f_bavail if os.geteuid() else status.f_bfree) * status.f_frsize
        if status.f_blocks and free < 2 * (size + _WAL_BYTES):
            self.tidy()
            with self._translating():
                reusable = self._number("PRAGMA freelist_count") * _PAGE
            if free < size + max(size - reusable, 0) + _HEADROOM:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def tidy(self) -> None:
        """Give a step's worth of space back to the file system."""
        with self._translating():
            spare = self._number("PRAGMA freelist_count") * _PAGE
            used = self._number("PRAGMA page_count") * _PAGE - spare
            # A free page that is not at the end costs the move of a used one.
            if is_worth_it := spare > min(used, _SPARE_BYTES) and spare > used // 2:
                self._db.executescript(f"PRAGMA incremental_vacuum({_VACUUM_STEP // _PAGE})")
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.has_spare_pages = is_worth_it and spare > _VACUUM_STEP

    def close(self) -> None:
        with self._lock:
            self._db.close()
        forks.forget(self._path)
