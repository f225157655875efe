"""The memory that all of an endpoint's channels share, and their notes for those who use them.

A channel may always claim BASE. Anything more comes from here, in parts of what is left, so that it
runs out slowly and never for the first comer alone.
"""

from typing import Final, Generic, TypeVar

from ...wire.channels import FIRST_CREDIT
from ..terms import Terms

BASE: Final = FIRST_CREDIT
MIN_KEPT: Final = 8 << 20  # that a sender lets be on its way; a receiver reports well within it
_MIN_SHARED: Final = 16 << 20

C = TypeVar("C")


class Commons(Generic[C]):
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.free = max(2 * terms.max_buffer_bytes, _MIN_SHARED)  # it may fall below 0
        self.streams = 0
        self.stirred: dict[C, None] = {}  # something has happened to these
        self._overdrawers: dict[C, None] = {}  # the first may; the others wait

    def charge(self, size: int) -> None:
        self.free -= size

    def count_stream(self, change: int) -> None:
        self.streams += change

    def stir(self, channel: C) -> None:
        self.stirred[channel] = None

    def take_stirred(self) -> dict[C, None]:
        stirred, self.stirred = self.stirred, {}
        return stirred

    def ask_overdraft(self, channel: C) -> bool:
        """One channel at a time may finish a long line when nothing is left, so none can jam."""
        self._overdrawers[channel] = None
        return next(iter(self._overdrawers)) is channel

    def end_overdraft(self, channel: C) -> None:
        if channel in self._overdrawers:
            del self._overdrawers[channel]
            if self._overdrawers:
                self.stir(next(iter(self._overdrawers)))
