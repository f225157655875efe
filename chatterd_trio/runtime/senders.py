"""The tasks that wait for space to send.

They wait in one line for each target, and are woken one at a time: whoever leaves a line wakes the
next. So a confirmation costs the same behind ten thousand of them as behind one.
"""

import itertools
from collections import OrderedDict
from collections.abc import Iterable

import trio

from ..core.link import Link

Line = tuple[Link | None, bool]  # a target, and whether the sends in the line are small


class Senders:
    def __init__(self) -> None:
        self._lines: dict[Line, trio.lowlevel.ParkingLot] = {}
        self._at_joint_bound: OrderedDict[Line, None] = OrderedDict()

    async def wait(
        self, target: Link | None, until: float, *, at_joint_bound: bool, is_small: bool
    ) -> None:
        """At the joint bound a small send may fit where a large one does not, so they part."""
        key = target, is_small and at_joint_bound
        line = self._lines.setdefault(key, trio.lowlevel.ParkingLot())
        if at_joint_bound:
            self._at_joint_bound[key] = None
        else:
            self._at_joint_bound.pop(key, None)
        try:
            with trio.move_on_at(until):
                await line.park()
        finally:
            if not line and self._lines.get(key) is line:
                del self._lines[key]
                self._at_joint_bound.pop(key, None)

    def wake(self, targets: Iterable[Link | None]) -> None:
        """These links hold less than they did, which may also help the other lines."""
        if not self._lines:
            return
        keys = itertools.product((*targets, None), (False, True))
        for key in dict.fromkeys([*keys, *itertools.islice(self._at_joint_bound, 1)]):
            if line := self._lines.get(key):
                line.unpark()

    def wake_all(self) -> None:
        for line in self._lines.values():
            line.unpark_all()
