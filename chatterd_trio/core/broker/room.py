"""A room on NATS, as a node's store and as its listener's relay."""

import math
from typing import NamedTuple

from ...wire import records
from ...wire.entries import Word
from ...wire.frames import ProtocolError, to_bytes
from ...wire.records import Record
from ..delivery import Delivery
from ..events import DropReason, Finished
from ..link import Link
from ..roll import Roll
from ..room import Room, speaker_of
from ..store import Basis, Store
from . import view
from .fellows import Fellows
from .hearer import voice_of
from .hearers import Hearers
from .log import BrokerLog, Found, as_voice
from .places import Places
from .seating import Seating
from .sending import BrokerOutgoing, BrokerPressure
from .speaking import Said, Speaking


class Joined(NamedTuple):
    """What a listener has found in JetStream at its start."""

    size: int  # that the log is kept to, in bytes
    start: int  # the number from which `recent` was read
    recent: list[Found]  # up to the log's end
    has_history: bool
    at: float


class BrokerRoom(Store):
    outgoing: BrokerOutgoing
    due_at = math.inf

    def __init__(self, joined: Joined, basis: Basis) -> None:
        terms = basis.terms
        self.log = log = BrokerLog(
            to_bytes(terms.name), joined.start, joined.size, has_history=joined.has_history
        )
        log.extend(joined.recent)
        self.speaking = Speaking(basis.id, log)
        self.places = Places(basis.id, log, terms.timeout, lambda it: self.fellows.is_alive(it))
        self.hearers = Hearers(basis, log, self.places)
        outgoing = BrokerOutgoing(basis, self.speaking, self.hearers)
        super().__init__(basis, outgoing, BrokerPressure(basis, outgoing))
        self.fellows: Fellows = Fellows(basis, Roll(basis.members, outgoing))
        self._view = view.View(basis, self.incoming, log, joined.at)
        self._seating = Seating(self.fellows)
        self._needs = self._told_needs = log.end

    def open_room(self) -> Room:
        return self

    # As a room

    @property
    def is_overfull(self) -> bool:
        return self._view.is_overfull

    def pass_on(self, link: Link, item: Delivery | Finished) -> None:
        voice = voice_of(link)
        if isinstance(item, Finished):
            return self.speaking.add(Said(Record(records.END), voice, then=item))
        self.incoming.divert(item)
        self._view.note_speaker(as_voice(voice), link)
        source = item.series.origin.source or ""
        self.speaking.add(Said(item.record.spoken_by(speaker_of(link)), voice, source, item))

    def welcome(self, link: Link, earlier_secret: bytes | None) -> None:
        self.hearers.welcome(link, earlier_secret)

    def enter(self, link: Link) -> None:
        self._seating.note(link, records.JOINED)

    def leave(self, link: Link, *, timed_out: bool) -> None:
        self._seating.note(link, records.TIMED_OUT if timed_out else records.LEFT)

    def succeed(self, elder: Link, heir: Link) -> None:
        self._seating.succeed(elder, heir)

    def return_from_elsewhere(self, link: Link) -> bool:
        self.hearers.start_over(link)
        return True

    def take_moved(self) -> list[Link]:
        return [
            link for link in self._seating.take_moved() if link not in self._basis.members.connected
        ]

    def advance(self, now: float) -> None:
        basis, members = self._basis, self._basis.members
        if self.speaking.settled:
            self._settle(now)
        self._seating.advance(now)
        while members.log.lag() >= members.shared_window and (slowest := members.log.slowest()):
            members.drop(slowest, DropReason.STALLED)  # for news of members; its messages stay
        has_ended = members.has_ended and self.outgoing.confirmed == self.outgoing.messages
        self.hearers.advance(now, ends_at=self.speaking.last_number if has_ended else None)
        self._view.advance(now)
        self._review_needs(now - basis.terms.stall)

    def drain(self, now: float) -> None:
        """What has not reached JetStream is not confirmed, so its speaker still has it."""

    def _settle(self, now: float) -> None:
        for said in self.speaking.take_settled():
            if isinstance(said.then, Delivery):
                self.incoming.note_stored(said.then)
            elif said.then is not None:
                self._view.post_behind(self.speaking.last_number, said.then)
            elif said.voice == self._basis.id:
                self.outgoing.note_stored(said.record, now)
                self._basis.agenda.relieve(None)
                if self._basis.members.has_ended:
                    self.hearers.wake_all()
        self.incoming.confirm()

    def _review_needs(self, stalled_since: float) -> None:
        log = self.log
        while (cursor := log.holders.slowest()) and log.end.cost - cursor.tail >= log.lead // 2:
            is_view = cursor.reader == view.READER
            active_at = self._view.active_at if is_view else self.hearers.active_at(cursor.reader)
            if active_at > stalled_since:
                break
            log.holders.unwatch(cursor)
        self._needs = min(cursor.confirmed.at, log.end) if cursor else log.end
        if self._needs.cost - self._told_needs.cost >= log.lead // 8:
            self.fellows.hurry()

    # For the runtime

    @property
    def has_more_to_say(self) -> bool:
        needed = min([self._needs, *self.fellows.needs()])
        return self.speaking.has_work(needed, is_more_coming=bool(self.outgoing.batch.size))

    def extend(self, found: list[Found]) -> None:
        before = self.log.end.cost
        self.log.extend(found)
        if found:
            self.hearers.wake_all(self.log.end.cost - before)

    def skip_to(self, first: int) -> None:
        self.log.skip_to(first, self.speaking.unread_messages)
        self.hearers.wake_all()

    def take_words(self, max_bytes: int, now: float) -> list[bytes]:
        self._told_needs = self._needs
        return self.fellows.take_words(self._needs, max_bytes, now)

    def hear(self, words: list[bytes], now: float) -> None:
        for data in words:
            try:
                word = Word.parse(data)
            except ProtocolError:
                continue
            self.fellows.hear(word, now)
            for change in word.changes:
                self._seating.look_for(change.seat)
