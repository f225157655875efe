"""Messages for single peers that will never be confirmed, kept for flushes to report.

A loss is reported by every flush that is waiting when it is first reported, and by none after. So
the losses are kept in a chain of lots, and each flush holds on to the lot that it began with.
"""

from typing import NamedTuple

from ..wire.records import Record
from .peer import Peer


class Unconfirmed(NamedTuple):
    """Under None are a listener's broadcasts. `omitted` counts messages that were not kept."""

    by_peer: dict[Peer | None, list[Record]]
    omitted: int = 0
    spooled: int = 0  # further ones, which a state directory still has

    def __bool__(self) -> bool:
        return bool(self.by_peer or self.omitted or self.spooled)


class Lot:
    def __init__(self) -> None:
        self._records: list[tuple[Peer, Record]] = []
        self._cost = self._omitted = 0
        self._next: Lot | None = None

    def add(self, peer: Peer, record: Record, limit: int) -> None:
        if self._cost < limit:
            self._records.append((peer, record))
            self._cost += record.cost
        else:
            self._omitted += record.count

    def take(self, whose: Peer | str) -> list[Record]:
        pairs = self._records
        taken = [record for peer, record in pairs if whose in (peer, peer.name)]
        self._records = [(peer, record) for peer, record in pairs if whose not in (peer, peer.name)]
        self._cost -= sum(record.cost for record in taken)
        return taken

    def close(self) -> "Lot":
        """Returns the lot for later losses."""
        if self._records or self._omitted:
            self._next = Lot()
        return self._next or self

    def with_later_ones(self) -> Unconfirmed:
        by_peer: dict[Peer | None, list[Record]] = {}
        omitted = 0
        lot: Lot | None = self
        while lot is not None:
            for peer, record in lot._records:
                by_peer.setdefault(peer, []).append(record)
            omitted, lot = omitted + lot._omitted, lot._next
        return Unconfirmed(by_peer, omitted)


class Losses:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.unreported = Lot()

    def add(self, peer: Peer, record: Record) -> None:
        self.unreported.add(peer, record, self._limit)

    def mark_reported(self) -> None:
        self.unreported = self.unreported.close()
