"""All readers of a spool: how they come, from a link or from the store, and how they go."""

from ...wire.control import Lineage
from ..agenda import Agenda
from ..events import Dropped, DropReason, Unsupported
from ..inbox import Inbox
from ..link import Link, LinkPhase
from ..members import Members
from ..store import Restore
from .changes import CURSORS, READERS, Contents
from .logs import Logs
from .reader import Reader
from .stored_log import Cursor, Kind, Place, StoredLog


def is_current(link: Link) -> bool:
    return link.heir is None and link.phase is not LinkPhase.GONE and not link.peer.guest


class Readers:
    def __init__(
        self, logs: Logs, contents: Contents, members: Members, inbox: Inbox, agenda: Agenda
    ) -> None:
        self._logs = logs
        self._members = members
        self._inbox = inbox
        self._agenda = agenda
        self.by_link: dict[Link, Reader] = {}
        self.by_id: dict[int, Reader] = {}
        self.owners: dict[StoredLog, Reader] = {}  # of private logs
        self._noted: dict[Reader, Lineage | None] = {}
        self._unsupported: set[Reader] = set()
        self._last_id = max(map(int, contents.notes.get(READERS, {})), default=0)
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
                self.by_link[link] = self.by_id[reader.id] = reader
                self._noted[reader] = link.lineage
            else:
                self._logs.note(READERS, key, None)
            if name in by_name:
                owners[int(key)] = by_name[name]
        for key, note in contents.notes.get(CURSORS, {}).items():
            number, log_id = map(int, key.split())
            self._logs.note(CURSORS, key, None)  # unless it is noted anew
            owner, log = owners.get(number), self._logs.by_id.get(log_id)
            if owner and log and (owner.id == number or log.kind is Kind.PRIVATE):
                self.add_cursor(owner, log, Place.from_note(note))
        for reader in self.by_link.values():
            self._add_missing_cursors(reader)
        for log in self._logs.shared.values():
            self._logs.trim(log)  # of a history that is no longer wanted

    def of(self, link: Link) -> Reader:
        if (reader := self.by_link.get(link)) is None:
            self._last_id += 1
            self.by_link[link] = self.by_id[self._last_id] = reader = Reader(self._last_id, link)
            self._add_missing_cursors(reader)
            reader.count_private()
        return reader

    def _add_missing_cursors(self, reader: Reader) -> None:
        for log in self._logs.shared.values():
            if reader.cursor_in(log) is None:
                self.add_cursor(reader, log, log.start)

    def add_cursor(self, reader: Reader, log: StoredLog, place: Place) -> None:
        if log.source and not reader.takes_lines:
            if reader not in self._unsupported:
                self._unsupported.add(reader)
                self._inbox.post(Unsupported(reader.link.peer, "follow"), reader.link)
            return
        reader.add(cursor := Cursor(log, reader.id, place))
        if log.kind is Kind.PRIVATE:
            self.owners[log] = reader
            reader.count_private()
        self._logs.note_cursor(cursor)

    def remove_cursor(self, reader: Reader, cursor: Cursor) -> None:
        reader.remove(cursor)
        self.owners.pop(cursor.log, None)
        self._logs.forget(cursor)

    def meet(self, reader: Reader) -> None:
        """The peer has shown who it is. On a connector, that may be another each time."""
        link = reader.link
        self._noted[reader] = link.lineage
        if link.lineage is not None:
            self.note(reader)
        for cursor in [each for each in reader.cursors() if each.log.source]:
            if not reader.takes_lines:
                self.remove_cursor(reader, cursor)
        self._add_missing_cursors(reader)

    def has_met(self, reader: Reader) -> bool:
        return reader in self._noted and self._noted[reader] == reader.link.lineage

    def note(self, reader: Reader) -> None:
        kin = reader.link.lineage
        lineage = kin and (kin.id.hex(), kin.run, kin.process.hex())
        self._logs.note(READERS, str(reader.id), (reader.link.peer.name, lineage, reader.voice))

    def hand_over(self, elder: Reader, heir: Reader) -> None:
        """What is for it alone moves. In the shared logs, the heir goes back to its place."""
        was_a_peer = elder.link.lineage is not None  # or only a JOIN that came ahead
        for cursor in list(elder.cursors()):
            log = cursor.log
            if log.kind is Kind.PRIVATE:
                self.remove_cursor(elder, cursor)
                self.add_cursor(heir, log, cursor.confirmed)
            elif not was_a_peer:
                continue
            elif (own := heir.cursor_in(log)) and heir.has_begun:
                heir.window.miss(max(own.joined - cursor.confirmed.messages, 0) * cursor.has_rows)
            elif own and cursor.confirmed < own.confirmed:
                heir.go_back(own, cursor.confirmed)
                self._logs.note_cursor(own)
        if was_a_peer:
            heir.succeed(elder)
            self._noted.pop(heir, None)
        elder.count_private()
        self._agenda.relieve(heir.link)

    def lose(self, link: Link, count: int) -> None:
        """Messages for a peer that is gone."""
        self.lost += count
        self.report(link, link.feed.dropped_for or DropReason.LEFT, count)

    def give_to_namesake(self, reader: Reader) -> None:
        """It was cut off before it had shown who it was, so only its name can say."""
        for other in self.by_link.values():
            link = other.link
            if link.peer.name == reader.link.peer.name and link.lineage and is_current(link):
                return self.hand_over(reader, other)

    def let_go(self, reader: Reader, reason: DropReason, *, for_good: bool) -> None:
        link = reader.link
        is_known = link.heir is None and (link.lineage or link.peer.plain or link.owed_alone)
        if is_known and reader.holds and not link.peer.guest and (count := reader.unconfirmed):
            self.report(link, reason, count)
        reader.hold(False)
        for cursor in list(reader.cursors()):
            log = cursor.log
            if log.kind is Kind.PRIVATE and reason is not DropReason.STALLED:
                reader.window.miss(count := log.since(cursor.confirmed)[0])
                self.lost += count
                self.remove_cursor(reader, cursor)
                self._logs.delete(log)
            elif for_good:
                self.remove_cursor(reader, cursor)
            self._logs.trim(log)
        reader.count_private()
        if for_good:
            del self.by_link[link], self.by_id[reader.id]
            self._noted.pop(reader, None)
            self._unsupported.discard(reader)
            self._logs.note(READERS, str(reader.id), None)
        self._agenda.relieve(None)

    def report(self, link: Link, reason: DropReason, count: int) -> None:
        self._inbox.post(Dropped(link.peer, reason, count, link in self._members.connected), link)
