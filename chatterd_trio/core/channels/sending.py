"""Our direction of a channel. Bytes are numbered from 0, and kept until they have arrived."""

from collections import deque
from typing import Final

from ...wire.frames import Piece, ProtocolError
from .commons import BASE

_MAX_UNSENT: Final = 1 << 20
_TINY: Final = 1024


class Sending:
    __slots__ = (
        "_flying",
        "_granted",
        "_max_kept",
        "_sent_at_last_beat",
        "_unsent",
        "arrived",
        "is_ending",
        "queued",
        "returned",
        "sent",
    )

    def __init__(self, max_kept: int) -> None:
        self._max_kept = max_kept
        self._flying: list[Piece] = []  # from `arrived` to `sent`
        self._unsent: deque[Piece] = deque()  # and on to `queued`
        self.arrived = self.sent = self.queued = self.returned = 0
        self._sent_at_last_beat = 0
        self._granted = BASE
        self.is_ending = False

    @property
    def space(self) -> int:
        """How much more is worth queueing: what credit allows, and a little to follow it."""
        allowed = self._granted - self.returned + BASE
        return min(allowed, self.sent + _MAX_UNSENT, self.arrived + self._max_kept) - self.queued

    @property
    def is_full(self) -> bool:
        """Whether a write would make space."""
        return self.queued - self.sent >= _MAX_UNSENT

    @property
    def is_clogged(self) -> bool:
        """Whether a sender that does not wait for `space` should stop now."""
        return self.is_full or self.queued - self.arrived >= self._max_kept

    @property
    def sendable(self) -> int:
        return min(self.queued, self._granted - self.returned) - self.sent

    @property
    def has_sent_all(self) -> bool:
        return self.is_ending and self.sent == self.queued

    def add(self, data: Piece) -> None:
        unsent = self._unsent
        self.queued += len(data)
        if unsent and len(unsent[-1]) < _TINY and len(data) < _TINY:
            data = b"".join([unsent.pop(), data])
        unsent.append(data)

    def end(self) -> None:
        self.is_ending = True

    def cut_short(self) -> None:
        """End behind what has been sent."""
        self._unsent.clear()
        self.queued, self.is_ending = self.sent, True

    def take(self, size: int) -> list[Piece]:
        """At most `sendable`."""
        pieces, unsent = [], self._unsent
        self.sent += size
        while size:
            if len(piece := unsent.popleft()) > size:
                piece = memoryview(piece)
                unsent.appendleft(piece[size:])
                piece = piece[:size]
            pieces.append(piece)
            size -= len(piece)
        self._flying += pieces
        return pieces

    def hear(self, arrived: int, granted: int) -> None:
        if not self.arrived <= arrived <= self.sent:
            raise ProtocolError("it has more of a channel than was sent, or less than before")
        flying, size, done = self._flying, arrived - self.arrived, 0
        while size and len(flying[done]) <= size:
            size, done = size - len(flying[done]), done + 1
        del flying[:done]
        if size:
            flying[0] = memoryview(flying[0])[size:]
        self.arrived = arrived
        if granted > self._granted:
            self._granted = granted

    def resume(self, arrived: int, granted: int) -> None:
        """On a new connection, whose credit replaces the old one's."""
        self.hear(arrived, 0)
        self._unsent.extendleft(reversed(self._flying))
        self._flying, self.sent = [], arrived
        self._granted, self.returned = max(granted, arrived), 0

    def beat(self) -> None:
        """Give back the credit that has lain unused since the last beat."""
        is_idle, self._sent_at_last_beat = self.sent == self._sent_at_last_beat, self.sent
        if is_idle and self.has_spare_credit:
            self.returned = self._granted - self.queued - BASE

    @property
    def has_spare_credit(self) -> bool:
        return self._granted - self.returned - self.queued > BASE
