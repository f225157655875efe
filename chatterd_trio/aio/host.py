"""What the API needs of an event loop, on asyncio."""

import asyncio
import contextlib
import contextvars
import functools
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, Final, TypeVar, TypeVarTuple

import trio

from ..runtime.chores import Chores
from ..runtime.host import Host, Start
from ..runtime.nurseries import raise_ungrouped

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_TIMER_STEP: Final = 0.001  # by which a loop may round a timer down


async def _go_on() -> None:
    """asyncio delivers a cancellation only where a task really waits."""


_yield = functools.partial(asyncio.sleep, 0)


def _running_task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task


class _Wakeup:
    __slots__ = ("_future", "_loop")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._future: asyncio.Future[None] | None = None

    @property
    def is_awaited(self) -> bool:
        return self._future is not None and not self._future.done()

    def wake(self) -> None:
        if (future := self._future) is not None:
            self._future = None
            if not future.done():
                future.set_result(None)

    def wait(self) -> Awaitable[object]:
        if self._future is not None and not self._future.done():
            raise trio.BusyResourceError("another task is already waiting here")
        self._future = future = self._loop.create_future()
        return future


class _Scope:
    def __init__(self) -> None:
        self._task: asyncio.Task[Any] | None = None
        self.cancel_called = self._has_cancelled = False

    def __enter__(self) -> None:
        self._task = _running_task()

    def cancel(self) -> None:
        if not self.cancel_called:
            self.cancel_called = True
            # Not now: the task may be the caller, and leave the scope before it next waits.
            asyncio.get_running_loop().call_soon(self._cancel_task)

    def _cancel_task(self) -> None:
        if self._task is not None:
            self._has_cancelled = self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> bool:
        task, self._task = _running_task(), None
        is_ours = self._has_cancelled and not task.uncancel()
        return is_ours and isinstance(error, asyncio.CancelledError)


class _Chores(Chores):
    """As callbacks, since waking a guest's task goes through its I/O thread."""

    def __init__(self, loop: asyncio.AbstractEventLoop, do: Callable[[], None]) -> None:
        super().__init__(do)
        self._loop = loop
        self._timer: asyncio.TimerHandle | None = None
        self._is_over = False

    def soon(self) -> None:
        if not (self._is_due or self._is_over):
            self._is_due = True
            self._loop.call_soon(self._on_turn)

    def _on_turn(self) -> None:
        self._is_due = False
        self._do()

    def set_alarm(self, at: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self.alarm_at, self._timer = at, None
        if at < math.inf and not self._is_over:
            delay = at - trio.current_time() + _TIMER_STEP
            self._timer = self._loop.call_later(delay, self._on_alarm)

    def _on_alarm(self) -> None:
        self.alarm_at = math.inf
        self._do()

    async def run(self) -> None:
        try:
            await trio.sleep_forever()
        finally:
            self._is_over = True
            self.set_alarm(math.inf)


class _BlockEnded(Exception):
    """The way to have a TaskGroup cancel its tasks."""


class AsyncioHost(Host):
    sends_whole = True

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._is_gone = False
        self.checkpoint = self.before_effect = _yield
        self.check_cancelled = self.after_effect = _go_on
        self.new_wakeup = functools.partial(_Wakeup, loop)
        self.new_scope = _Scope
        self.new_chores = functools.partial(_Chores, loop)

    def see_guest_off(self) -> None:
        self._is_gone = True

    def is_cancelled(self) -> bool:
        return _running_task().cancelling() > 0

    def is_stray_cancellation(self, error: BaseException) -> bool:
        return isinstance(error, asyncio.CancelledError) and not self.is_cancelled()

    async def in_trio(self, function: Callable[[*Ts], Awaitable[T]], *arguments: *Ts) -> T:
        if self._is_gone:
            raise _closed()
        future: asyncio.Future[T] = self._loop.create_future()
        scope = trio.CancelScope()

        async def run() -> None:
            try:
                with scope:
                    result = await function(*arguments)
                    if not future.done():
                        future.set_result(result)
            except (Exception, trio.Cancelled) as error:
                if not future.done():
                    future.set_exception(error if isinstance(error, Exception) else _closed())

        trio.lowlevel.spawn_system_task(run)
        try:
            return await future
        finally:
            scope.cancel()

    async def watch(self, fd: int, read: Callable[[], bool]) -> None:
        """A guest waits for I/O in a thread, and the hop back would double a round trip."""
        done, errors = trio.Event(), []

        def on_readable() -> None:
            try:
                if read():
                    return
            except Exception as error:
                errors.append(error)
            self._loop.remove_reader(fd)
            done.set()

        self._loop.add_reader(fd, on_readable)
        try:
            await done.wait()
        finally:
            self._loop.remove_reader(fd)
        if errors:
            raise errors.pop()

    @contextlib.asynccontextmanager
    async def tasks(self) -> AsyncIterator[Start]:
        context = contextvars.copy_context()

        async def run(task: Callable[[], Coroutine[Any, Any, object]]) -> None:
            await _yield()  # an eager task would begin within whatever started it
            await task()

        def start(task: Callable[[], Coroutine[Any, Any, object]]) -> None:
            try:
                group.create_task(coroutine := run(task), context=context.copy())
            except RuntimeError:  # another task has failed, and the block is about to end
                coroutine.close()

        try:
            async with asyncio.TaskGroup() as group:
                yield start
                raise _BlockEnded
        except BaseExceptionGroup as caught:
            _, errors = caught.split(_BlockEnded)
        if errors is not None:
            raise_ungrouped(errors)


def _closed() -> Exception:
    return trio.ClosedResourceError("this endpoint's block has been left")
