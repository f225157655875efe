"""What one link has received, and how much more it may be sent.

A receiver never stops reading a chatterd-trio peer, or it would miss heartbeats and confirmations.
It bounds its memory by credit instead. The invariants:

- An intake's claim is its unused credit, its unfinished record and the records that it holds for
  the user. The first few kilobytes of that are free, and the rest is charged to the pool.
- Credit runs ahead of a sender by a few times what it has lately delivered, so a slow one ties up
  little. A sender that stalls within a longer record waits for a turn to finish it.
- `limit` never falls within a connection.
"""

from typing import Final

from ..wire.assembler import Assembler
from ..wire.control import Start
from ..wire.frames import Piece, ProtocolError
from ..wire.records import Record
from .pace import Pace
from .pool import NO_CHARGE, SMALL_CLAIM, Charge, Pool
from .terms import Terms

STANDING: Final = 4096  # the claim that a link may always have
_UNCHARGED: Final = 2 * STANDING  # since a record that is held costs more than its bytes
_LEAD: Final = 4  # times the recent pace
# A sender of unknown pace starts with this part of what is free: much alone, little in a crowd.
_OPENING_SHARE: Final = 8
_SMALLEST_STEP: Final = 8  # a part of the allowance; less is not worth a frame, unless asked for


class Intake:
    __slots__ = (
        "_arrived",
        "_assembler",
        "_charge",
        "_held",
        "_is_turn_quick",
        "_pace",
        "_reserved",
        "_stale",
        "_terms",
        "_until_reserved",
        "_want",
        "confirmed",
        "has_delivered",
        "is_asking",
        "is_open",
        "limit",
        "messages",
        "records",
        "started",
    )

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._assembler = Assembler()
        self.started = False  # whether the three counts below are a place in the peer's stream
        self.records = self.messages = self.confirmed = 0
        self.has_delivered = False  # any message of that stream
        self._stale = 0  # messages still to be dealt with that came before a jump
        self._held = 0
        self._charge = NO_CHARGE
        self._reserved = 0  # the size of the record that has had a turn to finish
        self._is_turn_quick = False
        self._until_reserved = 0  # the cost of the held records that are ahead of it
        self.is_open = self.is_asking = False
        self._arrived = self.limit = self._want = 0  # DATA bytes on the current connection
        self._pace: Pace | None = None  # from when it first needs more than STANDING

    @property
    def partial(self) -> int:
        return self._assembler.size

    @property
    def credit(self) -> int:
        return self.limit - self._arrived

    def news(self, want: int) -> tuple[int, int, int, int, int]:
        """The first five fields of a CONFIRM.

        What has arrived shows a peer on a slow line to be alive. It is left out while it is the
        user who holds things up.
        """
        return self.records, self.confirmed, 0 if self._held else self._arrived, self.limit, want

    @property
    def is_behind(self) -> bool:
        return self.confirmed < self.messages

    # Connections

    def open(self) -> None:
        """A connection begins, and `limit` is its first credit."""
        self.is_open = True
        self.limit = max(STANDING - self._held - self.partial, 0)

    def close(self, *, keep_torn: bool) -> None:
        """The connection has ended, and its credit with it."""
        self.is_open, self.is_asking, self._pace = False, False, None
        self._arrived = self.limit = self._want = self._reserved = 0
        if not keep_torn:
            self._assembler.clear()

    def forget_stream(self, *, has_tags: bool) -> None:
        """The peer is a new process, which has a stream of its own."""
        self._assembler.expect_tags(has_tags)
        self.started = self.has_delivered = False

    def start(self, at: Start) -> int:
        """Take the peer's word for where its DATA goes on. Returns how many messages it skips."""
        if not at.fresh:
            if self.started and at[:3] == (self.records, self.messages, self.partial):
                return 0
            if not self.started or at.records <= self.records or at.messages < self.messages:
                raise ProtocolError("it went back in its stream")
        if at.partial:
            raise ProtocolError("it started within a record")
        missed = 0 if at.fresh else at.messages - self.messages
        self._stale += self.messages - self.confirmed
        self.records, self.messages, self.confirmed = at.records, at.messages, at.messages
        self.started, self._reserved = True, 0
        self._assembler.clear()
        return missed

    # Records

    def feed(self, fragments: list[Piece], now: float, round_trip: float) -> list[Record]:
        """The records that are now whole. One with messages is held until `dealt_with`."""
        size = len(fragments[0]) if len(fragments) == 1 else sum(map(len, fragments))
        self._arrived += size
        if self._arrived > self.limit:
            raise ProtocolError("it sent more than its credit")
        if self._pace is not None:
            self._pace.add(size, now, round_trip, self._terms)
        records = self._assembler.feed(fragments)
        for record in records:
            self.records += 1
            if record.count:
                self.messages += record.count
                self._held += record.cost
                self.has_delivered = True
            elif self._held == self._until_reserved:
                self._reserved = 0
        return records

    def dealt_with(self, messages: int, freed: int) -> None:
        if self._stale:
            stale = min(self._stale, messages)
            self._stale, messages = self._stale - stale, messages - stale
        self.confirmed += messages
        self._held -= freed
        self._until_reserved -= freed
        if self._until_reserved < 0:
            self._reserved = 0

    # Credit

    def ask(self, want: int) -> None:
        self._want = want
        self._pace = self._pace or Pace(self._terms)

    def settle(self, pool: Pool) -> bool:
        """Give the credit that is due, and bring the pool up to date.

        Returns whether the peer should hear of it at once.
        """
        claim = self._held + self._assembler.size + self.limit - self._arrived
        more = STANDING - claim if self.is_open else 0
        if (
            self._pace is None
            and self._charge is NO_CHARGE
            and self.is_open
            and claim <= _UNCHARGED
        ):
            if more > 0:  # a quiet link's whole work, of which the next confirmation will tell
                self.limit += more
            return False
        self._recharge(pool, claim)
        paced = self._paced_credit(pool, self._pace, claim) if self._pace else 0
        is_urgent = paced > 0 or (more > 0 and self._want > self.limit)
        if (more := max(more, paced)) > 0:
            self.limit += more
            self._recharge(pool, claim + more)
        self.is_asking = self._want > self.limit
        return is_urgent

    def _paced_credit(self, pool: Pool, pace: Pace, claim: int) -> int:
        if self._held >= self._terms.buffer_bytes:
            return 0
        allowance = max(_LEAD * pace.recent, pool.unasked // _OPENING_SHARE, SMALL_CLAIM)
        asked = self._want - self.limit
        more = min(
            allowance - (claim - self._held),
            pace.window - claim,
            pool.allows(asked=asked, claim=claim),
        )
        is_large = more * _SMALLEST_STEP >= min(allowance, pace.window)
        if asked <= 0:
            return more if is_large else 0
        # While it holds records, more will be freed soon, and one large step is cheaper.
        if self._held and more < min(asked, pace.window // 2, 4 * SMALL_CLAIM):
            return 0
        return more if is_large or more >= asked or self.limit == self._arrived else 0

    def _recharge(self, pool: Pool, claim: int) -> None:
        torn = 0 if self.is_open else self.partial
        flowing = max(claim - self._reserved - torn - _UNCHARGED * self.is_open, 0)
        widening = self._pace.window - self._terms.buffer_bytes if self._pace else 0
        quickly = self._reserved if self._is_turn_quick else 0
        is_bulk = self.is_open and flowing > SMALL_CLAIM
        if (
            charge := (flowing, self._reserved - quickly, quickly, torn, widening, is_bulk)
        ) != self._charge:
            before, self._charge = self._charge, Charge(*charge) if any(charge) else NO_CHARGE
            pool.recharge(before, self._charge)

    @property
    def needs_turn(self) -> bool:
        """Whether a sender that `is_asking` has stalled within a record."""
        return (
            self.limit == self._arrived
            and self._assembler.missing > 0
            and self._held < self._terms.buffer_bytes
            and not self._reserved
        )

    @property
    def is_quick(self) -> bool:
        return self._pace is not None and self._pace.recent >= SMALL_CLAIM // 2

    def take_turn(self, *, is_quick: bool) -> None:
        self._is_turn_quick = is_quick
        self.limit += self._assembler.missing
        self._reserved = self.partial + self._assembler.missing
        self._until_reserved = self._held
