"""One connection's exchange of DATA and CONFIRM between two chatterd-trio peers."""

from typing import TYPE_CHECKING, Final

from ..wire import frames
from ..wire.control import Start, encode_confirm, parse_confirm
from ..wire.frames import Piece, ProtocolError
from ..wire.records import Record
from .link import Link

if TYPE_CHECKING:
    from ..wire.packing import Packer, Unpacker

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
        "_packer",
        "_packs",
        "_peer_offset",
        "_piece_size",
        "_sent",
        "_started",
        "_told",
        "_unpacker",
        "_want",
        "path_round_trip",
        "round_trip",
        "their_want",
        "told_holding",
    )

    def __init__(self, link: Link, *, credit: int, packs: bool, now: float) -> None:
        self._link = link
        self._packs = packs
        self._packer: Packer | None = None  # each takes memory, so it is made when it is needed
        self._unpacker: Unpacker | None = None
        self.told_holding: int | None = None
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

    def unpack(self, payloads: list[bytes]) -> list[Piece]:
        if not self._packs:
            raise ProtocolError("it sent PACKED, which neither side had asked for")
        if self._unpacker is None:
            from ..wire.packing import Unpacker

            self._unpacker = Unpacker()
        trunk = self._link.trunk
        credit = trunk.credit if trunk.takes_data else self._link.intake.credit
        return [data] if (data := self._unpacker.unpack(payloads, credit)) else []

    def _pack(self, pieces: list[Piece], size: int, *, after: bytes) -> list[Piece]:
        if self._packer is None:
            from ..wire.packing import Packer

            self._packer = Packer()
        return self._packer.frame(pieces, size, after=after)

    def note_told(self, holding: int) -> None:
        self.told_holding = holding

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
        if self._started and ((size and not self._packs) or probe or news != self._told):
            self._told = news
            stamp = int((now - self._origin) * 1e6 + 1.5)
            # The echo moves on by the time that we held it, which leaves only the path's delay.
            echo = 0 if self._peer_offset is None else (stamp + self._peer_offset) % (1 << 64)
            control += encode_confirm(*news, stamp, echo)
        pieces: list[Piece] = [control] if control else []
        frame = self._pack if self._packs else frames.frame_data
        if size:
            control += trunk.select_messages()
            pieces = frame(link.feed.outbox.take(size), size, after=control)
        return pieces + trunk.next_frames(budget - size, frame) if trunk.has_output else pieces

    def forget_want(self) -> None:
        """The stream has jumped, so what we asked for is not what comes next."""
        self._want = min(self._want, self._limit)
