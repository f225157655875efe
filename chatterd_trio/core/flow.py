"""One connection's exchange of DATA and CONFIRM between two chatterd-trio peers.

Times come in as seconds from any fixed origin.
"""

from collections.abc import Iterator

from ..wire import frames
from ..wire.control import Confirm, Start
from ..wire.frames import ProtocolError
from ..wire.records import Record
from .intake import Intake
from .outbox import Outbox


class Flow:
    __slots__ = (
        "_arrived",
        "_intake",
        "_limit",
        "_origin",
        "_outbox",
        "_peer_offset",
        "_sent",
        "_started",
        "_told",
        "_want",
        "round_trip",
    )

    def __init__(self, outbox: Outbox, intake: Intake, *, credit: int, now: float) -> None:
        self._outbox = outbox
        self._intake = intake
        self._sent = self._arrived = self._want = 0
        self._limit = credit
        self._started = False  # the peer's START has come, so our counts mean something to it
        self._told: tuple[int, int, int, int, int] | None = None
        self._origin = now
        self._peer_offset: int | None = None  # the peer's last stamp less ours when it came
        self.round_trip: float | None = None

    def start(self, at: Start) -> int:
        """Returns how many messages the peer skips."""
        missed = self._intake.start(at)
        self._started = True
        return missed

    def data(self, fragments: list[bytes]) -> Iterator[Record]:
        if not self._started:
            raise ProtocolError("it sent DATA before START")
        return self._intake.feed(fragments)

    def confirm(self, payload: bytes, now: float) -> bool:
        """Returns whether the peer has made progress."""
        confirm = Confirm.parse(payload)
        before = self._outbox.confirmed, self._arrived
        self._outbox.confirm(confirm.records, confirm.confirmed)
        self._limit = max(self._limit, confirm.limit)
        self._intake.ask(confirm.want)
        stamp = self._stamp(now)
        if self._peer_offset is None:
            self._told = None  # answer the first stamp, so that both ends learn the round trip
        self._peer_offset = confirm.stamp - stamp
        if 0 < confirm.echo <= stamp:
            self.round_trip = (stamp - confirm.echo) / 1e6
        self._arrived = max(self._arrived, min(confirm.arrived, self._sent))
        return (self._outbox.confirmed, self._arrived) != before

    @property
    def has_news(self) -> bool:
        """Whether a CONFIRM that was just read calls for a write."""
        return self._told is None or self._outbox.has_unsent

    def outgoing(self, budget: int, now: float, *, probe: bool = False) -> bytes:
        """The frames to write next, with at most `budget` bytes of DATA.

        With `probe`, a CONFIRM goes even if it has no news, for the round-trip time.
        """
        outbox, intake = self._outbox, self._intake
        data: list[bytes | memoryview] = []
        size = 0
        if outbox.has_unsent:
            data = outbox.take(min(budget, self._limit - self._sent))
            size = sum(map(len, data))
            self._sent += size
            if self._want <= self._limit == self._sent:
                self._want = self._sent + outbox.ahead()
        confirm = b""
        news = (intake.records, intake.confirmed, intake.progress, intake.limit, self._want)
        if self._started and (size or probe or news != self._told):
            self._told = news
            stamp = self._stamp(now)
            # The echo moves on by the time that we held it, which leaves only the path's delay.
            echo = 0 if self._peer_offset is None else (stamp + self._peer_offset) % (1 << 64)
            confirm = Confirm(*news, stamp, echo).encode()
        return frames.frame_data(data, size, after=confirm) if size else confirm

    def _stamp(self, now: float) -> int:
        return 1 + round((now - self._origin) * 1e6)
