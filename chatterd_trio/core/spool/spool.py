"""The logs and their readers. Each link has a reader, which the spool keeps in step with it.

Nothing is let go of to make room, unless some peer has confirmed it and another that has stalled
is all that holds it.
"""

import math
from collections.abc import Callable
from typing import Final

from ...wire.control import Feature, Lineage
from ...wire.records import Record
from ..agenda import Agenda
from ..channels.channel import Channel
from ..events import Dropped, DropReason, Resending, Skipped, Unsupported
from ..inbox import Inbox
from ..link import Link, LinkPhase
from ..members import Members
from ..terms import Terms
from .changes import CURSORS, READERS, Contents, Row
from .logs import Logs
from .reader import Reader
from .shelf import Key
from .stored_log import Cursor, Kind, Place, StoredLog

_MANY_LOGS: Final = 8192

Restore = Callable[[str, Lineage], Link]


class Spool:
    def __init__(
        self,
        terms: Terms,
        contents: Contents,
        members: Members,
        inbox: Inbox,
        agenda: Agenda,
        *,
        lets_absent_go: bool,
    ) -> None:
        self._terms = terms
        self._members = members
        self._inbox = inbox
        self._agenda = agenda
        self._lets_absent_go = lets_absent_go
        self.logs = Logs(contents)
        self.readers: dict[Link, Reader] = {}
        self._by_id: dict[int, Reader] = {}
        self._owners: dict[StoredLog, Reader] = {}  # of private logs
        self._channels: dict[Channel, Reader] = {}
        self._noted: dict[Reader, Lineage | None] = {}
        self._due: dict[Reader, None] = {}
        self._last_id = max(map(int, contents.notes.get(READERS, {})), default=0)
        self._sweep_at = _MANY_LOGS
        self.lost = 0  # messages for single peers, which have been let go of

    def restore(self, contents: Contents, restore: Restore | None) -> None:
        """Give each stored reader a link. A connector has none: its place is each log's `heard`."""
        by_name: dict[str, Reader] = {}
        notes = sorted(contents.notes.get(READERS, {}).items(), key=lambda item: not item[1][1])
        owners: dict[int, Reader] = {}
        for key, (name, kin, voice) in notes:
            # One that had only joined when something was sent to it is known by its name alone.
            if restore is not None and (kin or name not in by_name):
                lineage, run, process = kin or ("", 0, "")
                link = restore(name, Lineage(bytes.fromhex(lineage), run, bytes.fromhex(process)))
                by_name[name] = reader = Reader(int(key), link, voice)
                self.readers[link] = self._by_id[reader.id] = reader
                self._noted[reader] = link.lineage
            else:
                self.logs.note(READERS, key, None)
            if name in by_name:
                owners[int(key)] = by_name[name]
        for key, note in contents.notes.get(CURSORS, {}).items():
            number, log_id = map(int, key.split())
            self.logs.note(CURSORS, key, None)  # unless it is noted anew
            owner, log = owners.get(number), self.logs.by_id.get(log_id)
            if owner and log and (owner.id == number or log.kind is Kind.PRIVATE):
                self._add_cursor(owner, log, Place.from_note(note))
        for reader in self.readers.values():
            self._add_missing_cursors(reader)
        self._note_heard()

    def _note_heard(self) -> None:
        if log := self.logs.shared.get((Kind.OWN, "")):
            self._members.note_heard_from_spool(log.heard.messages)

    # Rows

    def append(self, target: Link | None, source: str, record: Record) -> None:
        if target is None:
            self.logs.append(self._shared_log(Kind.OWN, source), record)
        elif not _is_current(link := target.last_heir):
            self.lost += record.count
            self._report(link, link.feed.dropped_for or DropReason.LEFT, record.count)
        else:
            reader = self._reader_of(link)
            if (log := reader.own_log) is None:
                log = self.logs.create(Kind.PRIVATE, "")
                self._add_cursor(reader, log, log.start)
                self._note(reader)
            self.logs.append(log, record)
            reader.count_private()

    def relay(self, record: Record, speaker: Link) -> None:
        said_by = reader.voice if (reader := self.readers.get(speaker.last_heir)) else 0
        self.logs.append(self._shared_log(Kind.ROOM, ""), record, said_by)

    def _shared_log(self, kind: Kind, source: str) -> StoredLog:
        if (log := self.logs.shared.get((kind, source))) is None:
            if len(self.logs.by_id) >= self._sweep_at:
                self._sweep()
            log = self.logs.create(kind, source)
            for link in filter(_is_current, self._members.all):
                self._reader_of(link)
            for reader in self.readers.values():
                if reader.cursor_in(log) is None:
                    self._add_cursor(reader, log, log.start)
        return log

    def _sweep(self) -> None:
        """Files come and go, and an empty log is made again if it is needed."""
        for log in [each for each in self.logs if each.source and not each.cost]:
            for reader in self.readers.values():
                if cursor := reader.cursor_in(log):
                    reader.miss(log.since(cursor.confirmed)[0])
                    self._remove_cursor(reader, cursor)
            self.logs.delete(log)
        self._sweep_at = max(2 * len(self.logs.by_id), _MANY_LOGS)

    def note_stored(self, rows: list[Row]) -> None:
        for log in self.logs.note_stored(rows):
            if owner := self._owners.get(log):
                self._due[owner] = None
                continue
            self.logs.trim(log)
            links = self.readers if log.source else self._members.connected
            for reader in filter(None, map(self.readers.get, links)):
                self._due[reader] = None
                if log.source and reader.cursor_in(log):
                    reader.lines.wake(log.source)
        self._agenda.relieve(None)

    def note_read(self, key: Key, rows: list[Row]) -> None:
        for number in self.logs.shelf.fill(key, rows):
            if reader := self._by_id.get(number):
                self._due[reader] = None

    # Readers

    def _reader_of(self, link: Link) -> Reader:
        if (reader := self.readers.get(link)) is None:
            self._last_id += 1
            self.readers[link] = self._by_id[self._last_id] = reader = Reader(self._last_id, link)
            self._add_missing_cursors(reader)
            reader.count_private()
        return reader

    def _add_missing_cursors(self, reader: Reader) -> None:
        for log in self.logs.shared.values():
            if reader.cursor_in(log) is None:
                self._add_cursor(reader, log, log.start)

    def _add_cursor(self, reader: Reader, log: StoredLog, place: Place) -> None:
        if log.source and not reader.takes_lines:
            self._inbox.post(Unsupported(reader.link.peer), reader.link)
            return
        reader.add(cursor := Cursor(log, reader.id, place))
        if log.kind is Kind.PRIVATE:
            self._owners[log] = reader
            reader.count_private()
        self.logs.note_cursor(cursor)

    def _remove_cursor(self, reader: Reader, cursor: Cursor) -> None:
        reader.remove(cursor)
        self._owners.pop(cursor.log, None)
        self.logs.forget(cursor)

    def attend(self, channel: Channel) -> None:
        """Something has happened to a channel that we have opened for lines."""
        if reader := self._channels.get(channel):
            self._due[reader] = None
            if channel.failure:
                del self._channels[channel]
            if channel.opening.name in reader.routes:
                reader.lines.wake(channel.opening.name)

    def advance(self, now: float) -> None:
        relieved = self._agenda.take_relieved()
        if relieved:
            self._agenda.relieve(None)  # all senders wait for the spool, and none for a link
        for link in relieved:
            if link is not None and (link in self.readers or _is_current(link)):
                self._due[self._reader_of(link)] = None
        while self._due:
            due, self._due = self._due, {}
            for reader in due:  # first, so that an heir has all before it is sent any
                self._follow(reader, now)
            for reader in due:
                if reader.link in self.readers and reader.is_ready(self._members):
                    self._pump(reader, now)

    def _follow(self, reader: Reader, now: float) -> None:
        link = reader.link
        if link not in self.readers:
            return
        if self._confirm(reader):
            link.note_progress(now)
        if link.heir is not reader.heir:
            reader.follow_heir()
            if link.heir is not None and link.last_heir.phase is not LinkPhase.GONE:
                self._hand_over(reader, self._reader_of(link.last_heir))
        if (
            link.phase is LinkPhase.GONE
            and link.owed_alone
            and not (link.lineage or link.peer.plain)
        ):
            self._give_to_namesake(reader)
        has_expired = link.feed.dropped_for is DropReason.EXPIRED
        is_gone = link.phase is LinkPhase.GONE or link.peer.guest
        if is_gone or (link.heir and not _may_return(link, link.heir)):
            self._let_go(reader, link.feed.dropped_for or DropReason.LEFT, for_good=True)
        elif has_expired and reader.holds and (self._lets_absent_go or link.heir):
            self._let_go(reader, DropReason.EXPIRED, for_good=False)
        elif link.phase is LinkPhase.LINKED and self._noted.get(reader, 0) != link.lineage:
            self._meet(reader)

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
                    self._remove_cursor(reader, cursor)
                    self.logs.delete(log)
            else:
                self._let_elders_go(log)
        if moved:
            self._note_heard()
            self._agenda.relieve(None)
        return bool(moved)

    def _meet(self, reader: Reader) -> None:
        """The peer has shown who it is. On a connector, that may be another each time."""
        link = reader.link
        self._noted[reader] = link.lineage
        if link.lineage is not None:
            self._note(reader)
        for cursor in [each for each in reader.cursors() if each.log.source]:
            if not reader.takes_lines:
                self._remove_cursor(reader, cursor)
        self._add_missing_cursors(reader)

    def _note(self, reader: Reader) -> None:
        kin = reader.link.lineage
        lineage = kin and (kin.id.hex(), kin.run, kin.process.hex())
        self.logs.note(READERS, str(reader.id), (reader.link.peer.name, lineage, reader.voice))

    def _pump(self, reader: Reader, now: float) -> None:
        link, members, shelf = reader.link, self._members, self.logs.shelf
        if not reader.holds:
            reader.hold(True)
        reader.pump(members, shelf, now)
        if link.trunk.is_connected:
            self._channels |= dict.fromkeys(reader.lines.pump(shelf), reader)
            repeats, missed = reader.lines.take_losses()
            if repeats and Feature.EXACTLY_ONCE not in link.features:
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

    def _hand_over(self, elder: Reader, heir: Reader) -> None:
        """What is for it alone moves. In the shared logs, the heir goes back to its place."""
        was_a_peer = elder.link.lineage is not None  # or only a JOIN that came ahead
        for cursor in list(elder.cursors()):
            log = cursor.log
            if log.kind is Kind.PRIVATE:
                self._remove_cursor(elder, cursor)
                self._add_cursor(heir, log, cursor.confirmed)
            elif not was_a_peer:
                continue
            elif (own := heir.cursor_in(log)) and heir.has_begun:
                heir.miss(max(own.joined - cursor.confirmed.messages, 0) * cursor.has_rows)
            elif own and cursor.confirmed < own.confirmed:
                heir.go_back(own, cursor.confirmed)
                self.logs.note_cursor(own)
        if was_a_peer:
            heir.succeed(elder)
            self._noted.pop(heir, None)
        elder.count_private()
        self._due[heir] = None

    def _give_to_namesake(self, reader: Reader) -> None:
        """It was cut off before it had shown who it was, so only its name can say."""
        for other in self.readers.values():
            link = other.link
            if link.peer.name == reader.link.peer.name and link.lineage and _is_current(link):
                return self._hand_over(reader, other)

    def _let_go(self, reader: Reader, reason: DropReason, *, for_good: bool) -> None:
        link = reader.link
        is_known = link.heir is None and (link.lineage or link.peer.plain or link.owed_alone)
        if is_known and reader.holds and not link.peer.guest and (count := reader.unconfirmed):
            self._report(link, reason, count)
        reader.hold(False)
        for cursor in list(reader.cursors()):
            log = cursor.log
            if log.kind is Kind.PRIVATE and reason is not DropReason.STALLED:
                reader.miss(count := log.since(cursor.confirmed)[0])
                self.lost += count
                self._remove_cursor(reader, cursor)
                self.logs.delete(log)
            elif for_good:
                self._remove_cursor(reader, cursor)
            self.logs.trim(log)
        reader.count_private()
        if for_good:
            del self.readers[link], self._by_id[reader.id]
            self._noted.pop(reader, None)
            self.logs.note(READERS, str(reader.id), None)
        self._agenda.relieve(None)

    def _let_elders_go(self, log: StoredLog) -> None:
        """One that has an heir keeps its place for a buffer, in case it returns after all."""
        while (cursor := log.holders.slowest()) is not None:
            reader = self._by_id[cursor.reader]
            if not reader.link.heir or log.heard.at.cost - cursor.tail < self._terms.buffer_bytes:
                return
            self._let_go(reader, DropReason.LEFT, for_good=False)

    def make_space(self, now: float) -> float:
        """Let go of a stalled peer that others are ahead of. Returns when to try again."""
        due = math.inf
        for log in [each for each in self.logs.filled if each.kind is not Kind.PRIVATE]:
            cursor = log.holders.slowest()
            if cursor is not None and cursor.confirmed.at < log.heard.at:
                reader = self._by_id[cursor.reader]
                stalls_at = reader.link.progress_at + self._terms.stall
                if stalls_at - now <= 1e-6 or reader.link.phase is LinkPhase.RETIRED:
                    self._let_go(reader, DropReason.STALLED, for_good=False)
                    return now
                due = min(due, stalls_at)
        return due

    def _report(self, link: Link, reason: DropReason, count: int) -> None:
        self._inbox.post(Dropped(link.peer, reason, count, link in self._members.connected), link)


def _is_current(link: Link) -> bool:
    return link.heir is None and link.phase is not LinkPhase.GONE and not link.peer.guest


def _may_return(elder: Link, heir: Link) -> bool:
    """Not if it never had a process of its own, or if that has been followed by the next."""
    old, new = elder.lineage, heir.lineage
    if old is None or new is None or old.id != new.id:
        return old is not None
    return elder.id is not None and new.run <= old.run
