"""A listener's own broadcasts that no peer has confirmed yet. A new member starts with them."""

from collections import deque

from ..wire.records import Record
from .log import Entry


class Backlog:
    """Broadcast messages are numbered by their serial, from 0."""

    def __init__(self) -> None:
        self._entries: deque[Entry] = deque()
        self.confirmed = self.end = 0
        self.confirmed_bytes = self.end_bytes = 0
        self._offered = 0  # no peer has been sent any from this serial on
        self.cost = 0

    @property
    def unconfirmed(self) -> int:
        return self.end - self.confirmed

    @property
    def in_doubt(self) -> int:
        return max(self._offered - self.confirmed, 0)

    def append(self, record: Record, order: int, now: float) -> Entry:
        entry = Entry(record, order, now, serial=self.end, offset=self.end_bytes)
        self._entries.append(entry)
        self.end += record.count
        self.end_bytes += len(record.body)
        self.cost += record.cost
        return entry

    def note_offered(self, serial: int) -> None:
        if serial > self._offered:
            self._offered = serial

    def confirm(self, serial: int, offset: int) -> None:
        self.confirmed, self.confirmed_bytes = serial, offset
        entries = self._entries
        while entries and entries[0].serial + entries[0].record.count <= serial:
            self.cost -= entries.popleft().record.cost

    def pending(self) -> list[Entry]:
        entries = list(self._entries)
        if entries:
            entries[0] = entries[0].after(max(self.confirmed - entries[0].serial, 0))
        return entries
