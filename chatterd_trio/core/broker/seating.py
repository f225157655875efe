"""Which seat each of our links has in the room, and which of the absent have moved.

A seat is a member's voice, so it is the same at every listener. An heir takes its elder's.
"""

from collections import deque

from ...wire import records
from ..link import Link, LinkPhase
from ..room import speaker_of
from .fellows import Fellows
from .hearer import voice_of


class Seating:
    def __init__(self, fellows: Fellows) -> None:
        self._fellows = fellows
        self._changes: deque[tuple[Link, int]] = deque()  # which wait until a whole read is done
        self._seats: dict[Link, bytes] = {}
        self._seated: set[Link] = set()
        self._away: dict[bytes, Link] = {}
        self._moved: dict[Link, None] = {}

    def note(self, link: Link, kind: int) -> None:
        """`kind` is the record kind JOINED, LEFT or TIMED_OUT."""
        self._changes.append((link, kind))

    def succeed(self, elder: Link, heir: Link) -> None:
        if elder in self._seated:
            self._seats.setdefault(heir, self._seats[elder])

    def advance(self, now: float) -> None:
        while self._changes:
            link, kind = self._changes.popleft()
            if kind != records.JOINED:
                self._unseat(link, kind, now)
            elif not link.peer.guest:
                self._seated.add(link)
                seat = self._seats.setdefault(link, voice_of(link))
                self._away.pop(seat, None)
                self._fellows.enter(seat, speaker_of(link), link, now)

    def _unseat(self, link: Link, how: int, now: float) -> None:
        seat = self._seats.get(link, b"")
        if link in self._seated:
            self._seated.remove(link)
            self._fellows.leave(seat, how, link, now)
            self._away[seat] = link
        if link.phase is LinkPhase.GONE:
            self._seats.pop(link, None)
            if self._away.get(seat) is link:
                del self._away[seat]
        self.look_for(seat)

    def look_for(self, seat: bytes) -> None:
        if seat in self._away and self._fellows.is_elsewhere(seat):
            self._moved[self._away.pop(seat)] = None

    def take_moved(self) -> list[Link]:
        if not self._moved:
            return []
        moved, self._moved = self._moved, {}
        return [link for link in moved if link.phase in (LinkPhase.ABSENT, LinkPhase.RETIRED)]
