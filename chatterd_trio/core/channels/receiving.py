"""The peer's direction of a channel, and its credit.

Credit runs ahead by a few times what the user has lately dealt with. So a channel that nobody reads
ties up little, and a bulk one on a slow path leaves no long queue for the others to wait behind.
"""

from typing import Any, Final

from ...wire.frames import Piece, ProtocolError
from ..pace import Pace
from .commons import BASE, MIN_KEPT, Commons

_LEAD: Final = 4
_POOL_SHARE: Final = 4
_SMALLEST_STEP: Final = 4  # a part of the window; less is not worth a frame
_TINY: Final = 1024
_TRICKLE: Final = 4096


class Receiving:
    __slots__ = (
        "_charge",
        "_chunks",
        "_dealt",
        "_pace",
        "_returned",
        "_unpaced",
        "granted",
        "has_end",
        "is_stopped",
        "received",
    )

    def __init__(self) -> None:
        self._chunks: list[Piece] = []
        self.received = self._dealt = self._returned = self._charge = self._unpaced = 0
        self.granted = BASE
        self._pace: Pace | None = None
        self.has_end = self.is_stopped = False

    @property
    def has_bytes(self) -> bool:
        return bool(self._chunks)

    @property
    def credit(self) -> int:
        return self.granted - self._returned - self.received

    @property
    def has_all(self) -> bool:
        return self.has_end and (self.is_stopped or self._dealt == self.received)

    def add(self, fragments: list[Piece]) -> None:
        # Joined at once, since a fragment may be a view that keeps a whole read alive.
        data, chunks = b"".join(fragments), self._chunks
        if len(data) > self.credit or self.has_end:
            raise ProtocolError("it sent more on a channel than its credit")
        self.received += len(data)
        if self.is_stopped:
            self._dealt = self.received
        elif chunks and len(chunks[-1]) < _TINY:
            chunks[-1] = b"".join([chunks[-1], data])
        elif data:
            chunks.append(data)

    def take(self, most: int) -> bytes:
        """Needs `has_bytes`. They count against the credit until `deal`."""
        chunks, count, size = self._chunks, 1, len(self._chunks[0])
        if size > most:
            first = memoryview(chunks[0])
            chunks[0] = first[most:]
            return bytes(first[:most])
        while count < len(chunks) and size + len(chunks[count]) <= most and size < BASE:
            size, count = size + len(chunks[count]), count + 1
        data = b"".join(chunks[:count])
        del chunks[:count]
        return data

    def hear(self, returned: int, *, has_end: bool) -> None:
        if not 0 <= returned - self._returned <= self.credit:
            raise ProtocolError("it gave back credit that it did not have")
        self._returned = returned
        self.has_end |= has_end

    def stop(self) -> None:
        """What has not been taken is thrown away, and so is whatever comes."""
        self._dealt += sum(map(len, self._chunks))
        self._chunks, self.is_stopped = [], True

    def deal(self, size: int) -> None:
        self._dealt += size
        self._unpaced += size

    def gather(self, size: int) -> None:
        self._unpaced += size

    @property
    def is_trickle(self) -> bool:
        """Whether too little has been dealt with to change anything."""
        return self._unpaced < _TRICKLE <= self.credit and not self.has_end

    def note_pace(self, now: float, round_trip: float, commons: Commons[Any]) -> None:
        self._pace = self._pace or Pace(commons.terms)
        self._pace.add(self._unpaced, now, round_trip, commons.terms)
        self._unpaced = 0

    def grant(self, commons: Commons[Any], *, unfinished: int = 0, overdraw: bool = False) -> bool:
        """Give the credit that is due, and return whether there was any.

        The `unfinished` bytes cannot be dealt with until more come.
        """
        pace, claim = self._pace, self.granted - self._returned - self._dealt
        window = max(min(_LEAD * pace.recent, pace.window), BASE) if pace else BASE
        more = window + unfinished - claim
        if not overdraw:
            more = min(more, max(BASE - claim, commons.free // _POOL_SHARE))
        step = min(max(claim - unfinished + more, BASE), MIN_KEPT) // _SMALLEST_STEP
        is_due = more >= step and not self.has_end
        if is_due:
            self.granted += more
        self.recharge(commons)
        return is_due

    def recharge(self, commons: Commons[Any]) -> None:
        end = self.received if self.has_end else self.granted - self._returned
        if (charge := max(end - self._dealt - BASE, 0)) != self._charge:
            commons.charge(charge - self._charge)
            self._charge = charge

    def lose_credit(self, commons: Commons[Any]) -> None:
        """Its connection has ended."""
        self.granted, self._returned, self._pace = max(self.received, self._dealt + BASE), 0, None
        self.recharge(commons)
