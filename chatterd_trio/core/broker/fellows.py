"""The room's other listeners, and who is present at any of them.

Each listener says a word every heartbeat, and at once when its members change. NATS does not keep
words, so they are numbered, and whoever misses one asks for whole lists. We hear our own words
too, and judge the others' silence by those. So neither a pause here nor an outage of NATS makes
them look dead.
"""

import math
from collections import deque
from collections.abc import Hashable, Iterator

from ...wire import records
from ...wire.entries import WORD_OVERHEAD, Change, Word
from ...wire.frames import clip_name, to_text
from ..events import CHANGES, Presence
from ..link import Link
from ..log import Position
from ..roll import Roll
from ..store import Basis


class _Fellow:
    def __init__(self) -> None:
        self.seats: set[bytes] = set()
        self.unlisted: set[bytes] = set()  # of those, while a new list is coming
        self.next_serial = 0
        self.dead_at = math.inf
        self.needs = Position()


class Fellows:
    def __init__(self, basis: Basis, roll: Roll) -> None:
        terms, self._id, self._inbox = basis.terms, basis.id, basis.inbox
        self._timeout = terms.timeout
        self._period = min(terms.heartbeat, terms.timeout / 3)
        self._roll = roll
        self._fellows: dict[bytes, _Fellow] = {}
        self._sitters: dict[bytes, set[Hashable]] = {}  # in each seat: our links, and listeners
        self._ours: dict[bytes, bytes] = {}  # the name in each seat that a link of ours has
        self._changes: list[Change] | None = None  # None calls for a whole list
        self._serial = 0
        self._asks = True
        self._unechoed: deque[float] = deque()  # when our words were said
        self.due_at = -math.inf

    def is_alive(self, listener: str) -> bool:
        return listener == self._id.hex() or any(listener == each.hex() for each in self._fellows)

    def is_elsewhere(self, seat: bytes) -> bool:
        return any(seat in fellow.seats for fellow in self._fellows.values())

    def needs(self) -> Iterator[Position]:
        return (fellow.needs for fellow in self._fellows.values())

    def hurry(self) -> None:
        self.due_at = -math.inf

    def start_over(self, now: float) -> None:
        """Words may have been lost, and the others may take a while to find NATS again."""
        self._changes, self._asks, self.due_at = None, True, -math.inf
        self._unechoed.clear()
        for fellow in self._fellows.values():
            fellow.dead_at = now + 2 * self._timeout

    # Our own members

    def enter(self, seat: bytes, name: bytes, link: Link, now: float) -> None:
        self._sitters.setdefault(seat, set()).add(link)
        self._seat(seat, name, link, now)
        if seat not in self._ours:
            self._ours[seat] = name
            self._tell(Change(records.JOINED, seat, name))

    def leave(self, seat: bytes, how: int, link: Link, now: float) -> None:
        self._vacate(seat, link, how, now)
        if not any(isinstance(each, Link) for each in self._sitters.get(seat, ())):
            self._tell(Change(how, seat, self._ours.pop(seat)))

    def _tell(self, change: Change) -> None:
        self.hurry()
        if self._changes is not None:
            self._changes.append(change)

    def _seat(self, seat: bytes, name: bytes, link: Link | None, now: float) -> None:
        """Our own user is told too, since most members are no peers of ours."""
        if self._roll.enter(seat, name, link, now):
            self._inbox.post(Presence(CHANGES[records.JOINED], (to_text(name),)))

    def _vacate(self, seat: bytes, sitter: Hashable, how: int, now: float) -> None:
        self._sitters[seat].discard(sitter)
        if not self._sitters[seat]:
            del self._sitters[seat]
            link = sitter if isinstance(sitter, Link) else None
            if name := self._roll.leave(seat, how, link, now):
                self._inbox.post(Presence(CHANGES[how], (to_text(name),)))

    # Words

    def take_words(self, needs: Position, max_bytes: int, now: float) -> list[bytes]:
        if (changes := self._changes) is None:
            changes = [Change(records.JOINED, *each) for each in self._ours.items()]
            self._serial = 0
        step = max_bytes // (WORD_OVERHEAD + max((len(each.name) for each in changes), default=0))
        words = []
        for start in range(0, len(changes) or 1, step):
            is_complete, timeout_ms = start + step >= len(changes), round(self._timeout * 1000)
            head = self._id, self._serial, is_complete, self._asks, min(timeout_ms, 0xFFFF_FFFF)
            words.append(Word(*head, *needs[:2], changes[start : start + step]).encode())
            self._unechoed.append(now)
            self._serial, self._asks = self._serial + 1, False
        self._changes, self.due_at = [], now + self._period
        return words

    def hear(self, word: Word, now: float) -> None:
        if word.listener == self._id:
            return self._bury(self._unechoed.popleft() if self._unechoed else -math.inf, now)
        fellow = self._fellows.setdefault(word.listener, _Fellow())
        fellow.dead_at = now + word.timeout_ms / 1000
        fellow.needs = Position(word.needs_number, word.needs_cost)
        if word.asks:
            self._changes = None
            self.hurry()
        if word.serial == 0:
            fellow.unlisted = set(fellow.seats)
        elif word.serial != fellow.next_serial:
            self._asks = True
            return self.hurry()
        fellow.next_serial = word.serial + 1
        for change in word.changes:
            self._change(word.listener, change, now)
        for seat in list(fellow.unlisted) if word.is_complete else ():
            self._change(word.listener, Change(records.TIMED_OUT, seat, b""), now)

    def _change(self, listener: bytes, change: Change, now: float) -> None:
        fellow, (kind, seat, name) = self._fellows[listener], change
        fellow.unlisted.discard(seat)
        if kind == records.JOINED:
            fellow.seats.add(seat)
            if seat not in self._sitters:
                self._seat(seat, clip_name(name), None, now)
            self._sitters.setdefault(seat, set()).add(listener)
        elif seat in fellow.seats:
            fellow.seats.remove(seat)
            self._vacate(seat, listener, kind if kind == records.LEFT else records.TIMED_OUT, now)

    def _bury(self, said_at: float, now: float) -> None:
        """Whatever the others said before then has reached us."""
        for listener in [each for each, it in self._fellows.items() if it.dead_at <= said_at]:
            for seat in self._fellows.pop(listener).seats:
                self._vacate(seat, listener, records.TIMED_OUT, now)
