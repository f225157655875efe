"""Calls into the Trio thread. One that runs in a task has its deadline there, to be exact."""

import contextlib
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Final, Generic, Protocol, TypeVar

import trio

from ..api.errors import with_cause
from ..runtime.station import Station

T = TypeVar("T")

MOMENT: Final = 0.02  # the Trio thread needs that even for what is there already


def has_left() -> trio.ClosedResourceError:
    return trio.ClosedResourceError("this endpoint has been closed")


class PendingCall(Protocol):
    """Just one of these is called, in the Trio thread."""

    def begin(self, nursery: trio.Nursery) -> None: ...

    def refuse(self) -> None: ...


class _TaskCall(Generic[T]):
    __slots__ = ("_done", "_error", "_function", "_result", "_scope", "_timeout")
    _result: T

    def __init__(self, function: Callable[[], Awaitable[T]], timeout: float | None) -> None:
        self._function = function
        self._timeout = timeout
        self._scope = trio.CancelScope()
        self._error: Exception | None = None
        self._done = threading.Lock()
        self._done.acquire()

    def begin(self, nursery: trio.Nursery) -> None:
        nursery.start_soon(self._run, name="a blocking call")

    async def _run(self) -> None:
        try:
            if self._timeout is not None:
                self._scope.deadline = trio.current_time() + max(self._timeout, MOMENT)
            with self._scope:
                self._result = await self._function()
            if self._scope.cancelled_caught:
                self._error = TimeoutError(f"not done within {self._timeout:.3g}s")
        except Exception as error:
            self._error = error
        except BaseException:
            self._error = has_left()
            raise
        finally:
            self._done.release()

    def refuse(self) -> None:
        self._error = has_left()
        self._done.release()

    def cancel(self) -> None:
        self._scope.cancel()

    def wait(self) -> None:
        self._done.acquire()

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._result


class Crossing:
    def __init__(
        self, station: Station, nursery: trio.Nursery, check_process: Callable[[], None]
    ) -> None:
        self._station = station
        self._nursery = nursery
        self._check_process = check_process
        self._token = trio.lowlevel.current_trio_token()
        self._waiting: deque[PendingCall] = deque()
        self.is_leaving = self._is_gone = False

    # In the callers' threads

    def check(self) -> None:
        self._check_process()
        if self.is_leaving:
            raise has_left()

    def send(self, call: PendingCall) -> None:
        self.check()
        self._waiting.append(call)
        self._station.ring()
        if self._is_gone:
            self._refuse_waiting()

    def call(self, timeout: float | None, function: Callable[[], Awaitable[T]]) -> T:
        self._check_process()
        call = _TaskCall(function, timeout)
        try:
            self.send(call)
            call.wait()
        except BaseException:  # from a signal handler
            self.call_later(call.cancel)
            raise
        try:
            return call.result()
        except TimeoutError as error:
            raise with_cause(error, self._station.node.inbox) from None

    def call_now(self, function: Callable[[], T]) -> T:
        async def at_once() -> T:
            return function()

        return self.call(None, at_once)

    def call_later(self, function: Callable[[], None]) -> None:
        """Without waiting for it, and only if the Trio thread is still there."""
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function)

    def begin_leaving(self) -> None:
        self.is_leaving = True

    # In the Trio thread

    def begin_calls(self, *, after: Callable[[], None]) -> None:
        """`after` finds all that was done before any of them was made."""
        count = 0 if self._is_gone else len(self._waiting)
        after()
        for _ in range(count):
            self._waiting.popleft().begin(self._nursery)

    def end(self) -> None:
        self.is_leaving = self._is_gone = True
        self._refuse_waiting()

    def _refuse_waiting(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._waiting.popleft().refuse()
