"""Events on their way to the caller's thread. The Trio thread fills the desk when that is empty."""

import queue
import time

import trio

from ..api.errors import with_cause
from ..core.inbox import BATCH_EVENTS
from ..core.node import Life
from ..runtime.station import Station
from .crossing import MOMENT


class Fetching:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._node = station.node
        self._desk = station.node.incoming.desk
        self._signals: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.is_awaited = self._is_wanted = self._has_ended = False

    # In the caller's thread

    def wait(self, deadline: float | None, *, has_confirmed: bool = False) -> None:
        """Until the desk has something, or `interrupt`. Raises TimeoutError or EndOfChannel."""
        desk, node = self._desk, self._node
        if desk.size:
            if has_confirmed:
                self._station.ring()
            return
        if self._has_ended and not desk.items:
            raise trio.EndOfChannel
        self._is_wanted = True  # before the look, so that one thread or the other sees an arrival
        is_there = node.inbox.size > 0 or node.life >= Life.CLOSED
        if is_there or has_confirmed:
            self._station.ring()
        left = None if deadline is None else max(deadline - time.monotonic(), MOMENT * is_there, 0)
        try:
            self.is_awaited = True
            self._signals.get(timeout=left)
        except queue.Empty:
            raise with_cause(TimeoutError("no event came in time"), node.inbox) from None
        finally:
            self.is_awaited = False

    def interrupt(self) -> None:
        self._signals.put(None)

    # In the Trio thread

    def wake(self) -> None:
        node = self._node
        if node.answering.cancelled:
            node.answering.take_cancelled()  # a thread cannot be stopped
        if not self._is_wanted:
            return
        if node.inbox.size:
            self._is_wanted = False
            self._station.hand_over(BATCH_EVENTS)
            self.interrupt()
        elif node.life >= Life.CLOSED:
            self.end()

    def end(self) -> None:
        self._is_wanted, self._has_ended = False, True
        self.interrupt()
