"""The memory that all of an endpoint's intakes share.

It is kept in separate accounts, so that no kind of sender can starve another kind:

    flowing     credit that follows a sender's pace, and what arrived on it and is not dealt with
    finishing   room for the whole of a record that its sender's pace does not cover; quick
                senders have an account of their own, so as not to wait for slow ones
    torn        the unfinished records of absent peers

Flowing credit runs out in steps: first what nobody asked for, which an idle peer may sit on, then
what was asked for, and last the small amounts that let a lone line pass any crowd.

The pool cannot jam while peers use what they ask for. Finishing credit ends with a record, so it
turns into messages, which are dealt with and freed. One grant may overdraw that account.
"""

from operator import add, sub
from typing import Final, NamedTuple

from .terms import Terms

SMALL_CLAIM: Final = 32 << 10
_MIN_UNIT: Final = 8 << 20


class Charge(NamedTuple):
    """One intake's part in each account, and by how much its path has widened its window."""

    flowing: int
    finishing: int
    finishing_quickly: int
    torn: int
    widening: int
    bulk_senders: int  # 1 if its flowing credit is not small


NO_CHARGE: Final = Charge(0, 0, 0, 0, 0, 0)


class Pool:
    def __init__(self, terms: Terms) -> None:
        self._unit = max(terms.buffer_bytes, _MIN_UNIT)
        self._max_widening = terms.max_buffer_bytes - terms.buffer_bytes
        self.total = NO_CHARGE
        self.unasked = self._unit  # what may still flow to those who have not asked; may be < 0

    def recharge(self, before: Charge, after: Charge) -> None:
        self.total = total = Charge._make(map(sub, map(add, self.total, after), before))
        self.unasked = self._unit + min(total.widening, self._max_widening) - total.flowing

    def allows(self, *, asked: int, claim: int) -> int:
        """The most flowing credit for a sender that has asked for so much, and has such a claim."""
        for_the_asking = self.unasked + self._unit // 2
        if self.unasked <= 0 and self.total.bulk_senders:  # they share it, also with one to come
            share = (for_the_asking + self.total.flowing) // (self.total.bulk_senders + 1)
            for_the_asking = min(for_the_asking, share - claim)
        for_a_lone_line = min(self.unasked + self._unit, SMALL_CLAIM - claim)
        return max(self.unasked, min(asked, max(for_the_asking, for_a_lone_line)))

    @property
    def overdraft(self) -> int:
        return -(self.unasked + self._unit)

    def can_finish(self, *, is_quick: bool) -> bool:
        total = self.total
        return (
            total.finishing_quickly < self._unit if is_quick else total.finishing < 2 * self._unit
        )

    @property
    def can_keep_torn(self) -> bool:
        return self.total.torn < self._unit
