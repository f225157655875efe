"""The task that does what the core asks of its store: one commit or one read at a time.

What is sent during a commit gathers for the next, so a stream costs few syncs and a lone message
waits for none but its own.
"""

import math
from typing import Final

import trio

from ..core.events import Notice, StateFailing, StateWorking
from ..core.spool.changes import Changes, Row
from ..core.spool.storage import SpoolStore
from ..store.database import Database
from ..store.errors import StateError, damaged
from .station import Station
from .threads import in_thread
from .waking import Wakeup

_LAZY: Final = 0.1  # for positions alone, whose loss means no more than repeats
_TIDY_AFTER: Final = 1.0
_RETRY: Final = 1.0


class Keeper:
    def __init__(
        self, station: Station, storage: SpoolStore, database: Database, path: str
    ) -> None:
        self._station = station
        self._storage = storage
        self._database = database
        self._path = path
        self._wakeup = Wakeup()
        self._changes: Changes | None = None  # taken, and not yet stored
        self._begun = self._awaited = 0  # commits, by number
        self._done: float = 0
        self._progress = trio.lowlevel.ParkingLot()
        self._commit_at = self._tidy_at = math.inf
        self._retry_at = -math.inf
        self.failing: str | None = None
        self.error: StateError | None = None

    def look(self) -> None:
        """The node has changed."""
        storage = self._storage
        is_new = self._commit_at == math.inf and storage.has_changes
        if is_new or storage.has_new_rows or storage.spool.logs.shelf.wanted:
            self._wakeup.wake()

    async def sync(self) -> None:
        """Raises StateError."""
        await trio.lowlevel.checkpoint()
        self._station.node.incoming.confirm()
        self._awaited = commit = max(self._begun + self._storage.has_changes, self._awaited)
        self._wakeup.wake()
        while self._done < commit and self.error is None:
            await self._progress.park()
        if self.error is not None:
            raise self.error

    async def run(self) -> None:
        try:
            while True:
                if not await self._work():
                    due_at = self._retry_at if self.failing else min(self._commit_at, self._tidy_at)
                    with trio.move_on_at(due_at):
                        await self._wakeup.wait()
        except StateError as error:
            self._stop(error)
            self._station.cut_off()

    async def finish(self) -> None:
        """After `run`: store all that there is, with one try. It must not be cancelled."""
        try:
            if self.error is None and self._changes is not None:
                await self._commit()
            if self.error is None and self._changes is None and self._storage.has_changes:
                await self._commit()
        except StateError as error:
            self._stop(error)
        if self._changes is not None:
            self._stop(StateError(f"cannot write to {self._path}: {self.failing}"))
        self._done = math.inf
        self._progress.unpark_all()

    def _stop(self, error: StateError) -> None:
        self.error = self.error or error
        self._progress.unpark_all()

    async def _work(self) -> bool:
        storage, now = self._storage, self._station.now()
        if self._commit_at == math.inf and storage.has_changes:
            self._commit_at = now + _LAZY
        is_due = storage.has_new_rows or self._awaited > self._done or now >= self._commit_at
        if has_committed := now >= self._retry_at if self.failing else is_due:
            await self._commit()
        if has_read := bool(storage.spool.logs.shelf.wanted):
            await self._read()
        if not (has_committed or has_read or self.failing) and now >= self._tidy_at:
            await self._tidy()
            return True
        return has_committed or has_read

    async def _commit(self) -> None:
        station, storage = self._station, self._storage
        if self._changes is None:
            station.node.incoming.confirm()  # which goes together with the user's bookmarks
            self._changes, self._commit_at = storage.take_changes(station.now()), math.inf
            self._begun += 1
        changes = self._changes
        try:
            if self.failing and (trims := storage.spool.logs.trims()):
                await in_thread(self._database.commit, trims)
            if changes:
                await in_thread(self._database.commit, changes)
        except OSError as error:
            self._retry_at = station.now() + _RETRY
            return self._note(error.strerror or str(error))
        self._changes, self._done = None, self._begun
        self._progress.unpark_all()
        if self._database.has_spare_pages:
            self._tidy_at = station.now() + _TIDY_AFTER
        storage.spool.note_stored(changes.rows)
        self._note(None)

    def read(self, log: int, number: int, size: int) -> list[Row]:
        """It blocks. Raises StateError."""
        try:
            return self._database.read(log, number, size)
        except OSError as error:
            raise StateError(f"cannot read {self._path}: {error.strerror}") from None

    async def _read(self) -> None:
        logs = self._storage.spool.logs
        key, (size, _) = next(iter(logs.shelf.wanted.items()))
        rows = await in_thread(self.read, *key, size)
        log = logs.by_id.get(key[0])
        is_found = bool(rows) and rows[0].at.number == key[1]
        if log is not None and key[1] >= log.first.number and not is_found:
            raise damaged(self._path, "a record is missing")
        self._storage.spool.note_read(key, rows)
        self._station.carry_out()

    async def _tidy(self) -> None:
        try:
            await in_thread(self._database.tidy)
        except OSError:
            self._tidy_at = math.inf  # until the next commit, which will say what is wrong
        else:
            self._tidy_at = self._station.now() if self._database.has_spare_pages else math.inf

    def _note(self, reason: str | None) -> None:
        if reason != self.failing:
            notice: Notice = StateFailing(reason) if reason else StateWorking()
            self._station.node.inbox.post(notice)
        self.failing = reason
        self._station.carry_out()
