"""Taking events with `confirm="manual"`: each message carries the means to confirm it."""

import contextlib
import functools
import threading
from collections import deque

import trio

from ..core.delivery import Delivery
from ..core.events import Batch, Event, Message, Notice
from ..runtime.station import Station


class ByHand:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._thread = threading.get_ident()
        self._token = trio.lowlevel.current_trio_token()
        self._begun: Batch | None = None  # which is being taken one by one
        self._rest: deque[Message] = deque()

    @property
    def has_events(self) -> bool:
        return bool(self._rest)

    def take(self) -> Event:
        if not self._rest:
            [event] = self._take(limit=1)
            if not isinstance(event, Batch):
                return event
            self._begun, self._rest = event, deque(event.each())
        return self._rest.popleft()

    def take_batch(self) -> list[Batch | Notice]:
        if self._begun is not None and self._rest:
            rest = self._begun._after(len(self._begun) - len(self._rest))
            self._begun, self._rest = None, deque()
            return [rest]
        return self._take()

    def _take(self, limit: int | None = None) -> list[Batch | Notice]:
        events: list[Batch | Notice] = []
        for item in self._station.node.incoming.hand_over(limit):
            if isinstance(item, Delivery):
                confirm = functools.partial(self._confirm, item)
                series = item.series
                events.append(Batch(item.peer, series.sender, item.record, confirm, series.origin))
            else:
                events.append(item)
        self._station.carry_out_soon()  # a room may have been waiting for the inbox to empty
        return events

    def _confirm(self, delivery: Delivery, start: int, stop: int) -> None:
        if threading.get_ident() != self._thread:
            with contextlib.suppress(trio.RunFinishedError):  # its sender still has it
                self._token.run_sync_soon(self._confirm, delivery, start, stop)
        else:
            self._station.node.incoming.confirm_by_hand(delivery, start, stop)
            self._station.carry_out_soon()
