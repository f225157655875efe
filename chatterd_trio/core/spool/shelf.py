"""The rows that are in memory: those lately stored or read. All readers share them."""

from collections import OrderedDict
from typing import Final

from .changes import Row

_MAX_COST: Final = 12 << 20
_MIN_READ: Final = 64 << 10
_MAX_READ: Final = 4 << 20

Key = tuple[int, int]  # a log, and a number in it


class Shelf:
    def __init__(self) -> None:
        self._rows: OrderedDict[Key, Row] = OrderedDict()
        self._cost = 0
        self.wanted: dict[Key, tuple[int, dict[int, None]]] = {}  # how much, and by which readers

    def get(self, key: Key, size: int, reader: int) -> Row | None:
        """If it is not here, it is asked for, with about `size` bytes of the rows behind it."""
        if (row := self._rows.get(key)) is None:
            self.wanted.setdefault(key, (min(max(size, _MIN_READ), _MAX_READ), {}))[1][reader] = (
                None
            )
        return row

    def put(self, row: Row, key: Key | None = None) -> None:
        rows, key = self._rows, key or (row.log, row.at.number)
        if rows.setdefault(key, row) is row:
            self._cost += row.record.cost
        rows.move_to_end(key)
        while self._cost > _MAX_COST and len(rows) > 1:
            self._cost -= rows.popitem(last=False)[1].record.cost

    def fill(self, key: Key, rows: dict[int, Row]) -> dict[int, None]:
        """`rows` are by their numbers. Returns the readers that have waited."""
        for number in reversed(rows):  # so that the one asked for is the last to go
            self.put(rows[number], (key[0], number))
        return self.wanted.pop(key)[1]

    def discard(self, log: int, start: int, stop: int) -> None:
        keys = (
            [(log, each) for each in range(start, stop)]
            if stop - start < len(self._rows)
            else ([key for key in self._rows if key[0] == log and key[1] < stop])
        )
        for key in keys:
            if row := self._rows.pop(key, None):
                self._cost -= row.record.cost
