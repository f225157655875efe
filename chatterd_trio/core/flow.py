"""One connection's exchange of DATA and CONFIRM between two chatterd-trio peers."""

from typing import Final

from ..wire import frames
from ..wire.control import Start, encode_confirm, parse_confirm
from ..wire.frames import Piece, ProtocolError
from ..wire.records import Record
from .link import Link

# A receiver's credit follows our pace, so its steps show how large a record the path carries
# promptly. Longer ones are cut, or a slow line would show nothing for many seconds.
_MIN_PIECE: Final = 16 << 10


class Flow:
    __slots__ = (
        "_arrived",
        "_limit",
        "_link",
        "_origin",
        "_peer_offset",
        "_sent",
        "_started",
        "_step",
        "_told",
        "_want",
        "path_round_trip",
        "round_trip",
        "their_want",
    )

    def __init__(self, link: Link, *, credit: int, now: float) -> None:
        self._link = link
        self._sent = self._arrived = self._want = self.their_want = 0
        self._limit = credit
        self._step = _MIN_PIECE
        self._started = False  # the peer's START has come, so our counts mean something to it
        self._told: tuple[int, int, int, int, int] | None = None
        self._origin = now
        self._peer_offset: int | None = None  # the peer's last stamp less ours when it came
        self.round_trip: float | None = None
        self.path_round_trip = 0.0  # the shortest, so without the queues that we fill ourselves

    def start(self, at: Start) -> int:
        """Returns how many messages the peer skips."""
        missed = self._link.intake.start(at)
        self._started = True
        return missed

    def data(self, fragments: list[Piece], now: float) -> list[Record]:
        if not self._started:
            raise ProtocolError("it sent DATA before START")
        return self._link.intake.feed(fragments, now, self.path_round_trip)

    def confirm(self, payload: bytes, now: float) -> int | None:
        """Returns the cost that the feed lets go of, or None if the peer has made no progress."""
        records, confirmed, arrived, limit, want, their_stamp, echo = parse_confirm(payload)
        feed = self._link.feed
        before = feed.outbox.confirmed
        freed = feed.confirm(records, confirmed)
        if limit > self._limit:
            self._limit = limit
            if limit - self._sent > self._step or self._step > _MIN_PIECE:
                self._step = max(limit - self._sent, self._step * 7 // 8, _MIN_PIECE)
        if want > self.their_want:
            self.their_want = want
        stamp = int((now - self._origin) * 1e6 + 1.5)
        if self._peer_offset is None:
            self._told = None  # answer the first stamp, so that both ends learn the round trip
        self._peer_offset = their_stamp - stamp
        if 0 < echo <= stamp:
            round_trip = (stamp - echo) / 1e6
            if self.round_trip is None or round_trip < self.path_round_trip:
                self.path_round_trip = round_trip
            self.round_trip = round_trip
        if self._arrived < arrived <= self._sent:
            self._arrived = arrived
        elif not freed and feed.outbox.confirmed == before:
            return None
        return freed

    @property
    def has_output(self) -> bool:
        if self._told is None and self._started:
            return True
        return self._link.feed.has_unsent and not self._limit == self._sent < self._want

    def outgoing(self, control: bytes, budget: int, now: float, *, probe: bool) -> list[Piece]:
        """`control`, and the frames to write next, with at most `budget` bytes of DATA.

        With `probe`, a CONFIRM goes even if it has no news, for the round-trip time.
        """
        link, size = self._link, 0
        if budget and (unsent := link.feed.top_up(self._step)):
            size = self._limit - self._sent
            if unsent > size:
                self._want = self._sent + unsent
            else:
                size = unsent
            if size > budget:
                size = budget
            self._sent += size
        news = link.intake.news(self._want)
        if self._started and (size or probe or news != self._told):
            self._told = news
            stamp = int((now - self._origin) * 1e6 + 1.5)
            # The echo moves on by the time that we held it, which leaves only the path's delay.
            echo = 0 if self._peer_offset is None else (stamp + self._peer_offset) % (1 << 64)
            control += encode_confirm(*news, stamp, echo)
        if size:
            return frames.frame_data(link.feed.outbox.take(size), size, after=control)
        return [control] if control else []

    def forget_want(self) -> None:
        """The stream has jumped, so what we asked for is not what comes next."""
        self._want = min(self._want, self._limit)
