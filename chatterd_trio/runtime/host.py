"""The event loop that the user's tasks run on. This one is Trio's own.

The runtime's tasks are always Trio's. The API waits only through a host, so its very coroutines
also run on a loop of which Trio is a guest.
"""

import contextlib
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from types import TracebackType
from typing import Any, Protocol, TypeVar, TypeVarTuple

import trio

from .chores import Chores
from .nurseries import plain_nursery
from .waking import Wakeup

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

Start = Callable[[Callable[[], Coroutine[Any, Any, object]]], None]


class Bell(Protocol):
    def wake(self) -> None: ...


class TaskWakeup(Bell, Protocol):
    """For one task. `wait` always waits, so the task looks for work first."""

    @property
    def is_awaited(self) -> bool: ...

    def wait(self) -> Awaitable[object]: ...


class Scope(Protocol):
    """The part of trio.CancelScope that any host has."""

    @property
    def cancel_called(self) -> bool: ...

    def cancel(self) -> None: ...

    def __enter__(self) -> object: ...

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> bool: ...


class Host:
    sends_whole = False  # a stream's `send_all` is all or nothing, and so may overfill

    def __init__(self) -> None:
        self.checkpoint: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint
        self.check_cancelled: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint_if_cancelled
        # A checkpoint in two halves, around an effect that no cancellation may follow.
        self.before_effect = self.check_cancelled
        self.after_effect: Callable[[], Awaitable[None]] = trio.lowlevel.cancel_shielded_checkpoint
        self.new_wakeup: Callable[[], TaskWakeup] = Wakeup
        self.new_scope: Callable[[], Scope] = trio.CancelScope
        self.new_chores: Callable[[Callable[[], None]], Chores] = Chores

    def is_cancelled(self) -> bool:
        """The running task."""
        return trio.current_effective_deadline() <= trio.current_time()

    def is_stray_cancellation(self, error: BaseException) -> bool:
        """Whether it looks like one of the running task, which was not cancelled."""
        return False

    async def in_trio(self, function: Callable[[*Ts], Awaitable[T]], *arguments: *Ts) -> T:
        """For a wait on Trio's own means. A cancellation may lose its result."""
        return await function(*arguments)

    async def watch(self, fd: int, read: Callable[[], bool]) -> None:
        """In a Trio task: call `read` whenever fd is readable, until it returns False."""
        while True:
            await trio.lowlevel.wait_readable(fd)
            if not read():
                return

    @contextlib.asynccontextmanager
    async def tasks(self) -> AsyncIterator[Start]:
        """They end with the block, and have its context variables whoever starts them."""
        context = contextvars.copy_context()
        async with plain_nursery() as nursery:
            yield lambda task: context.run(nursery.start_soon, task)


current_host = trio.lowlevel.RunVar("host", default=Host())
