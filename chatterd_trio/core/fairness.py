"""A queue in which senders take turns, and light traffic keeps the order of its arrival.

Each lane keeps its own order, and counts the bytes that have passed through it. An item leaves in
the round in which its last byte falls. A busy lane's items so spread over many rounds, while a lane
that was idle starts in the current one. This is start-time fair queueing with coarse rounds.
"""

import itertools
from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from typing import Final, Generic, TypeVar

T = TypeVar("T")

_ROUND_BYTES: Final = 64 << 10


class Lane:
    __slots__ = ("_end",)

    def __init__(self) -> None:
        self._end = 0

    def follow(self, other: "Lane") -> None:
        """Let nothing that comes here overtake what waits in the other lane."""
        self._end = max(self._end, other._end)

    def extend(self, cost: int, not_before: int) -> int:
        """Returns where the new item starts."""
        start = self._end if self._end > not_before else not_before
        self._end = start + cost
        return start


class FairQueue(Generic[T]):
    def __init__(self) -> None:
        self._heap: list[tuple[int, int, int, T]] = []  # round, arrival, start, item
        self.size = 0
        self._furthest = 0  # the furthest end of any item
        self._arrivals = itertools.count()
        self._served = 0  # the furthest start of an item that has left

    def __iter__(self) -> Iterator[T]:
        """In the order of leaving."""
        return (item for *_, item in sorted(self._heap))

    def put(self, item: T, lane: Lane, cost: int) -> None:
        start = lane.extend(cost, self._served)
        self.size += 1
        if start + cost > self._furthest:
            self._furthest = start + cost
        heappush(self._heap, ((start + cost) // _ROUND_BYTES, next(self._arrivals), start, item))

    def pop(self) -> T:
        _, _, start, item = heappop(self._heap)
        self.size -= 1
        if not self.size:  # what a lane had earlier counts against it only while others wait
            self._served = self._furthest
        elif start > self._served:
            self._served = start
        return item

    def discard(self, unwanted: set[int]) -> None:
        """Take out the items with these `id`s."""
        self._heap = [each for each in self._heap if id(each[3]) not in unwanted]
        self.size = len(self._heap)
        heapify(self._heap)
