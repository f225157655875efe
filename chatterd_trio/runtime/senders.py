"""The tasks that wait for room to send.

They wait in one line for each target, and are woken one at a time: whoever leaves a line wakes the
next. So a confirmation costs the same behind ten thousand of them as behind one.
"""

from collections import OrderedDict
from collections.abc import Iterable

import trio

from ..core.link import Link


class Senders:
    def __init__(self) -> None:
        self._lines: dict[Link | None, trio.lowlevel.ParkingLot] = {}
        self._at_joint_bound: OrderedDict[Link | None, None] = OrderedDict()

    async def wait(self, target: Link | None, until: float, *, at_joint_bound: bool) -> None:
        line = self._lines.setdefault(target, trio.lowlevel.ParkingLot())
        if at_joint_bound:
            self._at_joint_bound[target] = None
        else:
            self._at_joint_bound.pop(target, None)
        try:
            with trio.move_on_at(until):
                await line.park()
        finally:
            if not line and self._lines.get(target) is line:
                del self._lines[target]
                self._at_joint_bound.pop(target, None)

    def wake(self, targets: Iterable[Link | None]) -> None:
        """These links hold less than they did, which may also help the other lines."""
        if not self._lines:
            return
        for target in (*targets, None, next(iter(self._at_joint_bound), None)):
            if line := self._lines.get(target):
                line.unpark()

    def wake_all(self) -> None:
        for line in self._lines.values():
            line.unpark_all()
