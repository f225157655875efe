"""One connection's messages to a v3 peer, for which written counts as confirmed."""

from typing import Final

from ..wire.frames import Piece
from ..wire.plain import as_plain_frames
from .link import Link

# A finished write is the only sign that a plain peer is taking anything, so keep those short.
_WRITE_BYTES: Final = 64 << 10


class PlainFlow:
    __slots__ = ("_link", "_rest")
    round_trip = None
    path_round_trip = 0.0

    def __init__(self, link: Link) -> None:
        self._link = link
        self._rest = memoryview(b"")  # of the frames that are being written

    @property
    def is_within_frames(self) -> bool:
        return bool(self._rest)

    @property
    def has_output(self) -> bool:
        return bool(self._rest) or self._link.feed.has_unsent

    def next_frames(self, control: bytes, budget: int, now: float, *, probe: bool) -> list[Piece]:
        feed = self._link.feed
        if self._rest:
            control = b""  # a PING cannot go inside a frame, and any byte serves as well
        elif budget:
            feed.top_up(_WRITE_BYTES)
            records = (entry.record for entry in feed.outbox.take_whole())
            self._rest = memoryview(b"".join(map(as_plain_frames, records)))
        data, self._rest = self._rest[:_WRITE_BYTES], self._rest[_WRITE_BYTES:]
        return [piece for piece in (control, data) if piece]

    def written(self) -> int | None:
        """Like Flow.confirm."""
        feed = self._link.feed
        if self._rest:
            return 0
        return feed.confirm(*feed.outbox.given) or None
