"""The tasks that run a handler.

A worker goes from job to job without a task switch. More are called only while jobs wait, so
handlers that never wait cost the same at any concurrency.
"""

import types
from collections.abc import Awaitable, Callable
from typing import Final

from ..core.messages import Message, Receipt
from ..core.node import Life
from ..runtime.host import Scope, Start, TaskWakeup
from ..runtime.station import Station
from .jobs import Jobs

Handler = Callable[[Message], Awaitable[object]]

_AWAITABLE: Final = (types.CoroutineType, Awaitable)  # the first is the quicker check
_LARGE_ANSWER: Final = 64 << 10  # which is written at once, so that a clog shows at once


class Server:
    _start: Start

    def __init__(self, station: Station, jobs: Jobs, handler: Handler, concurrency: int) -> None:
        self._station = station
        self._node = station.node
        self._desk = station.node.incoming.desk
        self._jobs = jobs
        self._handler = handler
        self._limit = concurrency
        self._idle: list[TaskWakeup] = []
        self._workers = self._busy = self._called = 0  # the last have been woken, and not yet run
        self._scopes: dict[Receipt, Scope] = {}
        self._done = station.host.new_wakeup()
        self._is_stopping = False

    async def run(self, started: Callable[[], None]) -> None:
        station, receiver = self._station, self._station.arrival
        self._node.begin_serving()
        station.carry_out_soon()
        try:
            async with station.host.tasks() as self._start:
                station.tell_arrivals_to(self)
                try:
                    started()
                    self._call(1)
                    await self._done.wait()
                finally:
                    self._is_stopping = True
        finally:
            station.tell_arrivals_to(receiver)
            self._node.end_serving()
            station.carry_out_soon()

    def wake(self) -> None:
        """Something has arrived, or the endpoint has closed."""
        node = self._node
        if node.answering.cancelled:
            for request in node.answering.take_cancelled():
                if scope := self._scopes.get(request):
                    scope.cancel()
        if not self._called:
            self._call(1)

    def _call(self, count: int) -> None:
        for _ in range(0 if self._is_stopping else count):
            if self._idle:
                self._idle.pop().wake()
            elif self._workers < self._limit:
                self._workers += 1
                self._start(self._work)
            else:
                return
            self._called += 1

    async def _work(self) -> None:
        wakeup = self._station.host.new_wakeup()
        self._called -= 1
        try:
            while not self._is_stopping:
                # A scope costs more than a job, so it serves until a request is cancelled.
                with (scope := self._station.host.new_scope()):
                    await self._do_jobs(scope, wakeup)
        finally:
            self._is_stopping = True  # which a worker's exception is about to bring anyway

    async def _do_jobs(self, scope: Scope, wakeup: TaskWakeup) -> None:
        station, jobs, desk, handler = self._station, self._jobs, self._desk, self._handler
        turn, inbox = station.turn, self._node.inbox
        await turn.checkpoint()
        while not self._is_stopping:
            if (message := jobs.take()) is None:
                if inbox.size:
                    station.hand_over(1)
                else:
                    await self._rest(wakeup)
                continue
            self._busy = busy = self._busy + 1
            if self._called <= busy < self._limit and (waiting := desk.size + inbox.size):
                self._call(min(waiting, busy + 1) - self._called)
            receipt = message.receipt
            try:
                if receipt.is_request:
                    self._scopes[receipt] = scope
                if not isinstance(running := handler(message), _AWAITABLE):
                    raise TypeError(f"the handler must be an async function, not {handler!r}")
                if jobs.succeed(message, await running) >= _LARGE_ANSWER:
                    station.carry_out()
            except BaseException as error:
                self._fail(message, error)
            finally:
                self._busy -= 1
                if receipt.is_request:
                    del self._scopes[receipt]
            if scope.cancel_called:
                return
            if turn.clock() >= turn.ends:
                turn.expire()
            await turn.checkpoint()

    def _fail(self, message: Message, error: BaseException) -> None:
        """Raises the error, unless it ends only a request."""
        if self._station.host.is_stray_cancellation(error):
            cause, error = error, RuntimeError("the handler waited for what has been cancelled")
            error.__cause__ = cause
        if not self._jobs.fail(message, error):
            raise error

    async def _rest(self, wakeup: TaskWakeup) -> None:
        station, node = self._station, self._node
        if node.answering.answers:
            station.carry_out_send(station.now())
        if node.life >= Life.CLOSED and not self._busy:
            self._is_stopping = True
            return self._done.wake()
        if not node.inbox.size:
            self._idle.append(wakeup)
            await wakeup.wait()
            self._called -= 1
            station.turn.renew()
