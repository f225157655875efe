"""From rows to links. Each link has a reader, which the spool keeps in step with it.

Nothing is let go of to make space, unless some peer has confirmed it and another that has stalled
is all that holds it.
"""

import math
from collections.abc import Callable
from typing import Final

from ...wire.control import Feature
from ...wire.records import Record
from ..channels.channel import Channel
from ..events import DropReason, Resending, Skipped
from ..link import Link, LinkPhase
from ..store import Basis
from .changes import Contents, Row
from .history import StoredHistory
from .logs import Logs
from .lull import Lull
from .reader import MESSAGES, Reader
from .readers import Readers, is_current
from .route import Route
from .shelf import Key
from .stored_log import Kind, StoredLog

_MANY_LOGS: Final = 8192


class Dispatch:
    def __init__(
        self, basis: Basis, contents: Contents, *, lets_absent_go: bool, history_bytes: int
    ) -> None:
        self._gathering = basis.gathering
        self._lull = Lull(basis.agenda)
        self._gathered: dict[Reader, None] = {}
        self._terms = terms = basis.terms
        self._members = members = basis.members
        self._inbox = inbox = basis.inbox
        self._agenda = agenda = basis.agenda
        self._lets_absent_go = lets_absent_go
        self.logs = Logs(contents)
        self._history: StoredHistory | None = None
        if Feature.HISTORY in terms.features:
            self._history = StoredHistory(self.logs, contents.recent, history_bytes)
        self.readers = Readers(self.logs, contents, members, inbox, agenda)
        self._channels: dict[Channel, Reader] = {}
        self._due: dict[Reader, None] = {}
        self._sweep_at = _MANY_LOGS
        self._note_heard()

    def _note_heard(self) -> None:
        if log := self.logs.shared.get((Kind.OWN, "")):
            self._members.note_heard_from_spool(log.heard.messages)

    # Rows

    def append(self, target: Link | None, source: str, record: Record, now: float) -> None:
        said_at = self._terms.epoch + now
        if target is None:
            self._share(Kind.OWN, source, record, said_at, 0)
        elif not is_current(link := target.last_heir):
            self.readers.lose(link, record.count)
        else:
            reader = self.readers.of(link)
            if (log := reader.own_log) is None:
                log = self.logs.create(Kind.PRIVATE, "")
                self.readers.add_cursor(reader, log, log.start)
                self.readers.note(reader)
            self.logs.append(log, record, said_at)
            reader.count_private()

    def relay(self, record: Record, speaker: Link, now: float) -> None:
        said_by = self.readers.of(link).voice if is_current(link := speaker.last_heir) else 0
        self._share(Kind.ROOM, "", record, self._terms.epoch + now, said_by)

    def _share(self, kind: Kind, source: str, record: Record, said_at: float, said_by: int) -> None:
        row = self.logs.append(self._shared_log(kind, source), record, said_at, said_by)
        if self._history is not None and not source:
            self._history.add(row)

    def _shared_log(self, kind: Kind, source: str) -> StoredLog:
        if (log := self.logs.shared.get((kind, source))) is None:
            if len(self.logs.by_id) >= self._sweep_at:
                self._sweep()
            log = self.logs.create(kind, source)
            for link in filter(is_current, self._members.all):
                self.readers.of(link)
            for reader in self.readers.by_link.values():
                if reader.cursor_in(log) is None:
                    self.readers.add_cursor(reader, log, log.start)
        return log

    def _sweep(self) -> None:
        """Files come and go, and an empty log is made again if it is needed."""
        for log in [each for each in self.logs if each.source and not each.cost]:
            for reader in self.readers.by_link.values():
                if cursor := reader.cursor_in(log):
                    reader.window.miss(log.since(cursor.confirmed)[0])
                    self.readers.remove_cursor(reader, cursor)
            self.logs.delete(log)
        self._sweep_at = max(2 * len(self.logs.by_id), _MANY_LOGS)

    def note_stored(self, rows: list[Row]) -> None:
        self._lull.note_new_rows(sum(row.record.cost for row in rows), len(self._members.connected))
        for log in self.logs.note_stored(rows):
            if owner := self.readers.owners.get(log):
                self._due[owner] = None
                continue
            self.logs.trim(log)
            links = self.readers.by_link if log.source else self._members.connected
            for reader in filter(None, map(self.readers.by_link.get, links)):
                self._due[reader] = None
                if log.source and reader.cursor_in(log):
                    reader.lines.wake(log.source)
        self._agenda.relieve(None)

    def note_read(self, key: Key, rows: list[Row]) -> None:
        for number in self.logs.shelf.fill(key, {row.at.number: row for row in rows}):
            if reader := self.readers.by_id.get(number):
                self._due[reader] = None

    def take_private(self, link: Link, read: Callable[[int, int, int], list[Row]]) -> list[Record]:
        """Let go of what is for that peer alone, and return it. `read` is the store's."""
        if (reader := self.readers.by_link.get(link)) is None:
            return []
        self._confirm(reader)
        cursors = [each for each in reader.cursors() if each.log.kind is Kind.PRIVATE]
        rows: list[Row] = []
        for log, (at, within) in ((each.log, each.confirmed) for each in cursors):
            stored = read(log.id, at.number, log.cost)[: log.stored.number - at.number]
            if own := stored + [row for row in self.logs.unstored if row.log == log.id]:
                rows += own[0]._replace(record=own[0].record.after(within)), *own[1:]
        for cursor in cursors:
            self.readers.remove_cursor(reader, cursor)
            self.logs.delete(cursor.log)
        reader.count_private()
        if rows and reader.routes[MESSAGES].is_flying:
            self._members.drop(link, DropReason.LEFT)  # so that its window is filled anew
        self._agenda.relieve(None)
        return [row.record for row in sorted(rows, key=lambda row: row.order)]

    # Links

    def attend(self, channel: Channel, now: float) -> None:
        """Something has happened to a channel that we have opened for lines."""
        if reader := self._channels.get(channel):
            self._due[reader] = None
            if channel.failure:
                del self._channels[channel]
            if channel.opening.name in reader.routes:
                reader.lines.wake(channel.opening.name)

    def advance(self, now: float) -> None:
        if self._gathered and not self._must_gather(now):
            self._due, self._gathered = self._due | self._gathered, {}
        while self._take_due():
            due, self._due = self._due, {}
            for reader in due:  # first, so that an heir has all before it is sent any
                self._follow(reader, now)
            for reader in due:
                if not (
                    reader.link in self.readers.by_link and reader.window.is_ready(self._members)
                ):
                    continue
                if self._must_gather(now):
                    self._gathered[reader] = None
                    continue
                self._pump(reader, now)
                if self._gathering is not None and reader.is_flying:
                    self._gathering.note_sent(now)
        self._lull.note_pass(now)

    def _must_gather(self, now: float) -> bool:
        """What is stored waits here, so that it is safe meanwhile."""
        if self._lull.is_on(now):
            return True
        gathering, cost = self._gathering, self.logs.cost
        return gathering is not None and cost > 0 and gathering.must_wait(cost, now)

    def holding(self, link: Link) -> tuple[int, float | None]:
        """See Outgoing.holding. The time is known only of what has been read."""
        if (reader := self.readers.by_link.get(link)) is None or not self.logs.cost:
            return 0, None
        times = [at for route in reader.routes.values() if (at := self._oldest(route)) is not None]
        return reader.unconfirmed, min(times) - self._terms.epoch if times else None

    def _oldest(self, route: Route) -> float | None:
        if route.is_flying or not route.has_rows:
            return route.oldest_said_at
        cursor = route.peek(self.logs.shelf, 0)
        return cursor.head.said_at if cursor and cursor.head else None

    def _take_due(self) -> bool:
        relieved = self._agenda.take_relieved()
        if relieved:
            self._agenda.relieve(None)  # all senders wait for the spool, and none for a link
        for link in relieved:
            if link is not None and (link in self.readers.by_link or is_current(link)):
                self._due[self.readers.of(link)] = None
        return bool(self._due)

    def _follow(self, reader: Reader, now: float) -> None:
        link = reader.link
        if link not in self.readers.by_link:
            return
        if self._confirm(reader):
            link.note_progress(now)
        if link.heir is not reader.heir:
            reader.follow_heir(self.logs.last_order)
            if link.heir is None:
                self.readers.note(reader)
            if link.heir is not None and link.last_heir.phase is not LinkPhase.GONE:
                self.readers.hand_over(reader, self.readers.of(link.last_heir))
        if (
            link.phase is LinkPhase.GONE
            and link.owed_alone
            and not (link.lineage or link.peer.plain)
        ):
            self.readers.give_to_namesake(reader)
        has_expired = link.feed.dropped_for is DropReason.EXPIRED
        is_gone = link.phase is LinkPhase.GONE or link.peer.guest
        if is_gone or (link.heir and not _may_return(link, link.heir)):
            self.readers.let_go(reader, link.feed.dropped_for or DropReason.LEFT, for_good=True)
        elif has_expired and reader.holds and (self._lets_absent_go or link.heir):
            self.readers.let_go(reader, DropReason.EXPIRED, for_good=False)
        elif link.phase is LinkPhase.LINKED and not self.readers.has_met(reader):
            self.readers.meet(reader)

    def _confirm(self, reader: Reader) -> bool:
        moved = reader.confirm()
        for cursor in moved:
            log = cursor.log
            log.hear(cursor.confirmed)
            self.logs.note_cursor(cursor)
            self.logs.trim(log)
            if log.kind is Kind.PRIVATE:
                reader.count_private()
                if log is not reader.own_log and not log.cost and log.id in self.logs.by_id:
                    self.readers.remove_cursor(reader, cursor)
                    self.logs.delete(log)
            else:
                self._let_elders_go(log)
        if moved:
            self._note_heard()
            self._agenda.relieve(None)
        return bool(moved)

    def _pump(self, reader: Reader, now: float) -> None:
        link, members, shelf = reader.link, self._members, self.logs.shelf
        if not reader.holds:
            reader.hold(True)
        if self._history is not None and (count := members.want_history.pop(link, 0)):
            members.tell_first(link, self._history.last(count, reader), now)
        reader.note_if_idle(now)
        reader.pump(members, shelf, now)
        if link.trunk.is_connected:
            self._channels |= dict.fromkeys(reader.lines.pump(shelf), reader)
            repeats, missed = reader.lines.take_losses()
            if repeats and not link.passes_over_repeats:
                self._inbox.post(Resending(link.peer, repeats), link)
            if missed:
                self._inbox.post(Skipped(link.peer, missed), link)
            if link.trunk.has_output:
                self._agenda.write(link)
        self._confirm(reader)  # what it has said itself in a room needs no answer
        is_stored = not self.logs.unstored_cost
        if members.has_ended and is_stored and (reader.takes_lines or not self._has_lines):
            reader.end_if_drained(members, now)

    @property
    def _has_lines(self) -> bool:
        return any(log.source for log in self.logs.filled)

    def _let_elders_go(self, log: StoredLog) -> None:
        """One that has an heir keeps its place for a buffer, in case it returns after all."""
        while (cursor := log.holders.slowest()) is not None:
            reader = self.readers.by_id[cursor.reader]
            if not reader.link.heir or log.heard.at.cost - cursor.tail < self._terms.buffer_bytes:
                return
            self.readers.let_go(reader, DropReason.LEFT, for_good=False)

    def make_space(self, now: float) -> float:
        """Let go of a stalled peer that others are ahead of. Returns when to try again."""
        due = math.inf
        for log in [each for each in self.logs.filled if each.kind is not Kind.PRIVATE]:
            cursor = log.holders.slowest()
            if cursor is not None and cursor.confirmed.at < log.heard.at:
                reader = self.readers.by_id[cursor.reader]
                stalls_at = max(reader.link.progress_at, reader.idle_at) + self._terms.stall
                if stalls_at - now <= 1e-6 or reader.link.phase is LinkPhase.RETIRED:
                    self.readers.let_go(reader, DropReason.STALLED, for_good=False)
                    return now
                due = min(due, stalls_at)
        return due


def _may_return(elder: Link, heir: Link) -> bool:
    """Not if it never had a process of its own, or if that has been followed by the next."""
    old, new = elder.lineage, heir.lineage
    if old is None or new is None or old.id != new.id:
        return old is not None
    return elder.id is not None and new.run <= old.run
