"""One connection's exchange of DATA and CONFIRM between two chatterd-trio peers."""

from typing import Final

from ..wire import frames
from ..wire.control import Start, encode_confirm, parse_confirm
from ..wire.frames import Piece, ProtocolError
from ..wire.records import Record
from .link import Link

# A record is of use only when it is whole. So on a slow path records are cut into pieces that take
# about this long, or the receiver would hold them and show nothing for many seconds.
_PIECE_SECONDS: Final = 0.2
_MIN_PIECE: Final = 16 << 10
_MAX_PIECE: Final = 2 << 20
_PIECE_GROWTH: Final = 4


class Flow:
    __slots__ = (
        "_arrived",
        "_freed_at",
        "_limit",
        "_link",
        "_origin",
        "_peer_offset",
        "_piece_size",
        "_sent",
        "_started",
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
        self._piece_size = _MIN_PIECE
        self._started = False  # the peer's START has come, so our counts mean something to it
        self._told: tuple[int, int, int, int, int] | None = None
        self._origin = self._freed_at = now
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
        if freed >= _MIN_PIECE // 2:
            self._resize_pieces(freed, now)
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
                self._link.trunk.note_round_trip(round_trip)
            self.round_trip = round_trip
        if self._arrived < arrived <= self._sent:
            self._arrived = arrived
        elif not freed and feed.outbox.confirmed == before:
            return None
        return freed

    def _resize_pieces(self, freed: int, now: float) -> None:
        elapsed, self._freed_at = now - self._freed_at, now
        fitting = freed * _PIECE_SECONDS / elapsed if elapsed > 0 else _MAX_PIECE
        largest = min(_PIECE_GROWTH * self._piece_size, _MAX_PIECE)
        self._piece_size = int(
            max(min(fitting, largest), self._piece_size / _PIECE_GROWTH, _MIN_PIECE)
        )

    @property
    def has_output(self) -> bool:
        if (self._told is None and self._started) or self._link.trunk.has_output:
            return True
        return self._link.feed.has_unsent and not self._limit == self._sent < self._want

    def next_frames(self, control: bytes, budget: int, now: float, *, probe: bool) -> list[Piece]:
        """`control`, and the frames to write next, with at most `budget` bytes of DATA.

        With `probe`, a CONFIRM goes even if it has no news, for the round-trip time.
        """
        link, size, trunk = self._link, 0, self._link.trunk
        if probe:
            trunk.beat()
        share = budget // 2 if trunk.has_output else budget
        is_asking = self._limit == self._sent < self._want
        if budget and not is_asking and (unsent := link.feed.top_up(self._piece_size)):
            size = self._limit - self._sent
            if unsent > size:
                self._want = self._sent + unsent
            else:
                size = unsent
            if size > share:
                size = share
            self._sent += size
        news = link.intake.news(self._want)
        if self._started and (size or probe or news != self._told):
            self._told = news
            stamp = int((now - self._origin) * 1e6 + 1.5)
            # The echo moves on by the time that we held it, which leaves only the path's delay.
            echo = 0 if self._peer_offset is None else (stamp + self._peer_offset) % (1 << 64)
            control += encode_confirm(*news, stamp, echo)
        pieces: list[Piece] = [control] if control else []
        if size:
            control += trunk.select_messages()
            pieces = frames.frame_data(link.feed.outbox.take(size), size, after=control)
        return pieces + trunk.next_frames(budget - size) if trunk.has_output else pieces

    def forget_want(self) -> None:
        """The stream has jumped, so what we asked for is not what comes next."""
        self._want = min(self._want, self._limit)
