"""The last that was said in a room, for newcomers who ask. It shares its records with the log."""

from collections import deque
from collections.abc import Callable
from typing import Final, Generic, Protocol, TypeVar

from ..wire.earlier import Earlier, Said
from ..wire.records import Record

MAX_BYTES: Final = 4 << 20


class _Kept(Protocol):
    @property
    def record(self) -> Record: ...


T = TypeVar("T", bound=_Kept)


def _run_of(record: Record) -> tuple[tuple[bytes, bytes], int]:
    """Whose numbers it has, and where those stop."""
    return (record.speaker, record.origin), record.number + record.count


class History(Generic[T]):
    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._items: deque[tuple[T, float, int]] = deque()  # with its time, and its repeats
        self._ends: dict[tuple[bytes, bytes], int] = {}  # of each speaker's numbers
        self._free = max_bytes

    @property
    def oldest(self) -> T | None:
        return self._items[0][0] if self._items else None

    def add(self, item: T, said_at: float) -> list[T]:
        """Returns those that have had to go. A room that has restarted may add some again."""
        record = item.record
        key, stop = _run_of(record)
        end = self._ends.get(key, 0)
        self._ends[key] = max(end, stop)
        self._items.append((item, said_at, min(max(end - record.number, 0), record.count)))
        self._free -= record.cost
        gone = []
        while self._free < 0:
            gone.append(self._items.popleft()[0])
            self._free += gone[-1].record.cost
            key, stop = _run_of(gone[-1].record)
            if self._ends.get(key) == stop:
                del self._ends[key]
        return gone

    def last(self, count: int, owed_from: Callable[[T], int]) -> Earlier | None:
        """Of the last `count` messages, those that a newcomer will not get anyway.

        `owed_from` says how many of an item's messages come before those that it is owed.
        """
        said = []
        for item, at, repeats in reversed(self._items):
            record = item.record
            start, stop = max(record.count - count, repeats), min(owed_from(item), record.count)
            if start < stop:
                said.append(Said(at, record.before(stop).after(start)))
            if (count := count - record.count + repeats) <= 0:
                break
        return Earlier(said[::-1]) if said else None
