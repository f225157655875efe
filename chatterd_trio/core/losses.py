"""Messages for single peers that will never be confirmed, kept for the next flush to report."""

from typing import NamedTuple

from ..wire.records import Record
from .peer import Peer


class Unconfirmed(NamedTuple):
    """Under None are a listener's broadcasts. `omitted` counts messages that were not kept."""

    by_peer: dict[Peer | None, list[Record]]
    omitted: int = 0

    def __bool__(self) -> bool:
        return bool(self.by_peer or self.omitted)


class Losses:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._by_peer: dict[Peer | None, list[Record]] = {}
        self._cost = self._omitted = 0

    def add(self, peer: Peer, record: Record) -> None:
        if self._cost < self._limit:
            self._by_peer.setdefault(peer, []).append(record)
            self._cost += record.cost
        else:
            self._omitted += record.count

    def take(self) -> Unconfirmed:
        lost = Unconfirmed(self._by_peer, self._omitted)
        self._by_peer, self._cost, self._omitted = {}, 0, 0
        return lost
