"""What one link has received, and how much more it may be sent.

A receiver never stops reading a chatterd-trio peer, or it would miss heartbeats and confirmations.
It bounds its memory by credit instead. An intake's claim is its credit plus the bytes it holds;
the first STANDING bytes of each claim are free, and the rest comes from one pool.

The pool cannot jam while peers use what they ask for. Credit that nobody asked for takes at most
half of it. Credit that was asked for ends with a record, so it turns into messages, which are dealt
with and freed. If the connection dies first, the torn record is kept only while the pool has room.
"""

from collections.abc import Callable, Iterator
from typing import Final

from ..wire.control import Start
from ..wire.frames import MAX_NAME, ProtocolError
from ..wire.records import MAX_BODY, OVERHEAD, Assembler, Record

STANDING: Final = 4096
_MAX_ASK: Final = MAX_BODY + MAX_NAME + OVERHEAD
_MIN_POOL: Final = 32 << 20


class Pool:
    """The memory that all of an endpoint's intakes share. One grant may overdraw it."""

    def __init__(self, window: int) -> None:
        self.window = window
        self.size = max(4 * window, _MIN_POOL)
        self.used = 0
        self.askers: dict[Intake, None] = {}  # in order of asking

    def serve(self) -> None:
        while self.askers and self.used < self.size:
            intake = next(iter(self.askers))
            del self.askers[intake]
            intake.grant_asked()


class Intake:
    """`on_news` is called when there is something to tell the peer."""

    __slots__ = (
        "_arrived",
        "_assembler",
        "_charged",
        "_eager",
        "_held",
        "_on_news",
        "_open",
        "_pool",
        "_stale",
        "_want",
        "confirmed",
        "limit",
        "messages",
        "records",
        "started",
    )

    def __init__(self, pool: Pool, on_news: Callable[[], None]) -> None:
        self._pool = pool
        self._on_news = on_news
        self._assembler = Assembler()
        self.started = False  # whether the three counts below are a place in the peer's stream
        self.records = self.messages = self.confirmed = 0
        self._stale = 0  # messages still to be dealt with that came before a jump
        self._held = self._charged = 0
        self._eager = False  # it has needed more than STANDING before
        self._open = False
        self._arrived = self.limit = self._want = 0  # DATA bytes on the current connection

    @property
    def partial(self) -> int:
        return self._assembler.size

    @property
    def progress(self) -> int:
        """The DATA bytes that have arrived, or 0 while it is the user who holds things up."""
        return 0 if self._held else self._arrived

    def open(self) -> None:
        """A connection begins, with `limit` as its first credit."""
        self._open = True
        self._settle()

    def close(self, *, for_good: bool = False) -> None:
        """The connection has ended, and its credit with it."""
        self._open = False
        self._arrived = self.limit = self._want = 0
        self._pool.askers.pop(self, None)
        self._charge()
        if for_good or self._pool.used >= self._pool.size:
            self._assembler.clear()
        self._settle()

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
        self.started = True
        self._assembler.clear()
        self._settle()
        return missed

    def feed(self, fragments: list[bytes]) -> Iterator[Record]:
        """Yield each record that is now whole. It is held until `dealt_with` frees it."""
        self._arrived += sum(map(len, fragments))
        if self._arrived > self.limit:
            raise ProtocolError("it sent more than its credit")
        try:
            for record in self._assembler.feed(fragments):
                self.records += 1
                self.messages += record.count
                self._held += record.cost
                yield record
        except ProtocolError:
            self._assembler.clear()
            raise

    def dealt_with(self, messages: int, freed: int) -> None:
        if self._stale:
            stale = min(self._stale, messages)
            self._stale, messages = self._stale - stale, messages - stale
        self.confirmed += messages
        if freed:
            self._held -= freed
            self._settle()
        self._on_news()

    def ask(self, want: int) -> None:
        if want > self.limit:
            self._want = min(want, self._arrived + _MAX_ASK)
            self._eager = True
            self._settle()
            self._on_news()

    def grant_asked(self) -> None:
        self.limit = max(self.limit, self._want)
        self._charge()
        self._on_news()

    def _settle(self) -> None:
        pool = self._pool
        claim = self._charge()
        if self._open:
            unasked = min(pool.window - claim, pool.size // 2 - pool.used) if self._eager else 0
            self.limit += max(STANDING - claim, unasked, 0)
            self._charge()
            if self._want > self.limit and self._held < pool.window:
                pool.askers[self] = None
        pool.serve()

    def _charge(self) -> int:
        claim = self._held + self._assembler.size + max(self.limit - self._arrived, 0)
        charge = max(claim - STANDING, 0)
        self._pool.used += charge - self._charged
        self._charged = charge
        return claim
