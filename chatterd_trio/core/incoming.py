"""The way in, for all links: from the intakes to the inbox, and the credit that flows back.

Messages from chatterd-trio peers are bounded by the credit that those were given. MSG frames know
no credit, so a reader that brings them stops while there are too many.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Final

from ..wire.control import Feature
from ..wire.frames import to_text
from ..wire.records import Record
from .agenda import Agenda
from .delivery import Dealt, Delivery, RequestBatch, Series
from .desk import Desk
from .events import DropReason, Midstream
from .inbox import AHEAD_OF_USER, Inbox
from .inlet import Inlet
from .link import Link
from .messages import Origin
from .pool import Pool
from .receipts import Receipts
from .repeats import Repeats
from .terms import Terms

_MAX_OVERFILL: Final = 64 << 20
_MAX_UNTOLD: Final = 64 << 10


class Incoming:
    def __init__(self, terms: Terms, inbox: Inbox, agenda: Agenda, repeats: Repeats) -> None:
        self._buffer_bytes = terms.buffer_bytes
        self._is_exact = Feature.EXACTLY_ONCE in terms.features and repeats.changed is not None
        self.repeats = repeats
        self.freed: list[tuple[Link, Inlet, int, int]] = []  # lines and bytes, for `sources`
        self._inbox = inbox
        self._receipts = Receipts(repeats)
        self.desk = Desk()
        self.pool = Pool(terms)
        # Those who wait to finish a record, by whether they are quick.
        self._turns: dict[bool, OrderedDict[Link, None]] = {
            True: OrderedDict(),
            False: OrderedDict(),
        }
        self._waiting: dict[Link, bool] = {}
        self._agenda = agenda
        self._uncredited = 0
        self.messages = self.bytes = 0

    @property
    def is_full(self) -> bool:
        """Of uncredited messages."""
        return self._uncredited >= self._buffer_bytes

    @property
    def is_overfull(self) -> bool:
        """Each peer may bring a little, whatever is waiting, so those that come and go add up."""
        return max(self._uncredited - self._buffer_bytes, self.pool.overdraft) >= _MAX_OVERFILL

    def admit(
        self, link: Link, inlet: Inlet, sender: str, record: Record, *, is_credited: bool
    ) -> list[Delivery]:
        """Returns what is new in the record, for the role to deliver."""
        channel = inlet.channel
        if record.origin:
            series = self.repeats.series(sender, record, inlet.source_of(record.origin))
        else:
            link.untagged.tag(record)
            series = Series(sender, Origin(record.origin), record.number, record.number)
        cost = len(record.body) if channel else record.cost
        new = [Delivery(link, inlet, series, record, cost, is_credited)]
        if record.number < series.high:
            new = list(self.repeats.sift(new[0]))
            self._tell(self.repeats.through_gates([]), None)
        else:
            if self._is_exact and record.number > series.high and not record.speaker:
                self._inbox.post(Midstream(link.peer, record.number - series.high), link)
            series.add(new[0])
            inlet.count(record.count)
        for delivery in new:
            self.messages += delivery.record.count
            self.bytes += len(delivery.record.body)
        if not is_credited:
            self._uncredited += cost
        return new

    def admit_earlier(self, link: Link, record: Record, said_at: float) -> Delivery:
        """From a room's history, which was asked for, and so is no repeat."""
        sender, origin = (
            to_text(record.speaker) or link.peer.name,
            Origin(record.origin, None, said_at),
        )
        series = Series(sender, origin, record.number, record.number)
        self.repeats.series(sender, record, None).pass_over(record)  # should it be said again
        return self.admit_free(link, link.inlet, series, record)

    def admit_free(self, link: Link, inlet: Inlet, series: Series, record: Record) -> Delivery:
        """For a record that has used no credit, and whose confirmation no peer waits for."""
        series.add(delivery := Delivery(link, inlet, series, record, 0, is_credited=False))
        inlet.count(record.count)
        self.messages += record.count
        self.bytes += len(record.body)
        return delivery

    def divert(self, delivery: Delivery) -> None:
        """It has just been admitted, and goes to a store that deals with it in the user's place."""
        self.messages -= delivery.record.count
        self.bytes -= len(delivery.record.body)

    def note_stored(self, delivery: Delivery) -> None:
        """For those that were diverted, in their inlet's order. `confirm` must follow."""
        marks = self._receipts.hand_over(delivery, lambda: None)
        marks.confirm_quietly(delivery.record.number, delivery.record.count)

    def hand_over(self, most: int, ring: Callable[[], None]) -> bool:
        """From the inbox to the desk. Whoever confirms calls `ring`, to ask for a `confirm`.

        Returns whether that has made space for anything.
        """
        has_made_space = self._inbox.waiting_weight >= AHEAD_OF_USER
        for item in self._inbox.pop_some(most):
            if isinstance(item, Delivery):
                self.desk.add(self._receipts.hand_over(item, ring))
            elif isinstance(item, RequestBatch):
                self.desk.add(item.messages)
                has_made_space |= item.hand_over()
            else:
                self.desk.add(item)
        return has_made_space

    def confirm(self, may_wait_from: float | None = None) -> bool:
        """Follow what the user has confirmed. Returns whether there was any.

        With a time in `may_wait_from`, a peer may hear of it a moment later.
        """
        if not self._receipts.noted:
            return False
        dealt, repeats = self._receipts.take_dealt(), self.repeats
        self._tell(repeats.through_gates(dealt) if repeats.gates else dealt, may_wait_from)
        return True

    def take_freed(self) -> list[tuple[Link, Inlet, int, int]]:
        freed, self.freed = self.freed, []
        return freed

    def _tell(self, dealt: list[Dealt], now: float | None) -> None:
        for delivery, count, freed in dealt:
            link = delivery.link
            if not delivery.is_credited:
                self._uncredited -= freed
                continue
            if delivery.inlet is not link.inlet:
                self.freed.append((link, delivery.inlet, count, freed))
                continue
            link.intake.dealt_with(count, freed)
            if freed:
                self.settle(link)
            if now is not None and freed < _MAX_UNTOLD and link.confirm_delay.may_wait(now):
                self._agenda.write_later(link, now)
            else:
                self._agenda.write(link)

    def close(self, link: Link, *, for_good: bool = False) -> None:
        """The link's connection has ended."""
        link.trunk.disconnect()
        if for_good:
            has_expired = link.feed.dropped_for is DropReason.EXPIRED
            why = "the peer was away for too long" if has_expired else "the peer has left"
            link.trunk.reset_all(why)
        if link.intake.is_open or for_good:
            link.intake.close(keep_torn=self.pool.can_keep_torn and not for_good)
            self.settle(link)

    def settle(self, link: Link) -> None:
        """Give the credit that is due, after any change to a link's intake."""
        pool, intake = self.pool, link.intake
        if intake.settle(pool):
            self._agenda.write(link)
        if intake.is_asking and intake.needs_turn:
            self._turns[self._waiting.setdefault(link, intake.is_quick)][link] = None
        elif link in self._waiting:
            del self._turns[self._waiting.pop(link)][link]
        if self._waiting:
            self._give_turns()

    def _give_turns(self) -> None:
        for is_quick, turns in self._turns.items():
            while turns and self.pool.can_finish(is_quick=is_quick):
                del self._waiting[link := turns.popitem(last=False)[0]]
                link.intake.take_turn(is_quick=is_quick)
                link.intake.settle(self.pool)
                self._agenda.write(link)
