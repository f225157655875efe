"""Taking events. Nothing waits behind the taking, so a call that is cancelled has taken nothing."""

from collections.abc import Callable, Coroutine
from typing import Any, Self

import trio

from ..core.events import Event, Notice
from ..core.inbox import BATCH_EVENTS
from ..core.messages import Batch, Message
from ..core.node import Life
from ..runtime.station import Station
from .errors import skip


class Receiver:
    def __init__(self, station: Station, check_process: Callable[[], None]) -> None:
        self._station = station
        self._node = station.node
        self._desk = station.node.incoming.desk
        self._turn = station.turn
        self._check_process = check_process
        self._arrival = station.host.new_wakeup()
        station.tell_arrivals_to(self._arrival)

    async def next(self, end: type[Exception], only_messages: bool = False) -> Any:
        desk, turn = self._desk, self._turn
        if desk.has_begun and turn.clock() < turn.ends and self._station.arrival is self._arrival:
            try:
                await turn.checkpoint()
            except BaseException:
                self.confirm(None)
                raise
            if (message := desk.step()) is not None:
                return message
        while True:
            await self._fill_desk(end, 1)
            event: Event | None = desk.take()
            if type(event) is Message or (event is not None and not only_messages):
                return event
            if event is not None and not isinstance(event, Message):
                skip(desk, event)

    async def next_batches(self) -> list[Batch | Notice]:
        while True:
            await self._fill_desk(trio.EndOfChannel, BATCH_EVENTS)
            if events := self._desk.take_batches():
                return events

    async def _fill_desk(self, end: type[Exception], most: int) -> None:
        station, node, desk, turn = self._station, self._node, self._desk, self._turn
        self._check_process()
        self.check_free()
        has_confirmed = desk.confirm_taken()
        if (on_desk := desk.size) or node.inbox.size:
            if has_confirmed:
                station.carry_out_soon()
            if turn.clock() >= turn.ends:
                turn.expire()
            await turn.checkpoint()
        elif node.incoming.confirm(station.may_wait_from()):
            station.carry_out()
        while not (on_desk or node.inbox.size):
            if node.life >= Life.CLOSED:
                await station.host.checkpoint()
                raise end
            await self._arrival.wait()
            turn.renew()
        if most > 1 or not on_desk:
            station.hand_over(most)

    def check_free(self) -> None:
        if self._station.arrival is not self._arrival or self._arrival.is_awaited:
            raise trio.BusyResourceError("another task is receiving on this endpoint, or serving")

    def confirm(self, count: int | None) -> None:
        self._desk.confirm_taken(count)
        if self._node.incoming.confirm():
            self._station.carry_out_soon()


class Messages:
    """What `Endpoint.messages` gives. After an exception it goes on with the next message."""

    def __init__(self, receiver: Receiver) -> None:
        self._next = receiver.next

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Coroutine[Any, Any, Message]:
        return self._next(StopAsyncIteration, True)
