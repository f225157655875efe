"""The Trio run that is a guest of the running loop. A thread can have only one, so blocks share it.

It begins with the first block and ends with the last, which leaves the thread as it was found.
"""

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any, Final

import trio

from ..runtime.host import current_host
from .host import AsyncioHost

_here: Final = threading.local()


class _Guest:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.process = os.getpid()
        self.host = AsyncioHost(loop)
        self.users = 0
        self.is_unwanted = trio.Event()
        self.ended: asyncio.Future[None] = loop.create_future()
        trio.lowlevel.start_guest_run(
            self.is_unwanted.wait,
            run_sync_soon_threadsafe=loop.call_soon_threadsafe,
            run_sync_soon_not_threadsafe=loop.call_soon,
            done_callback=self._end,
            host_uses_signal_set_wakeup_fd=True,
        )
        current_host.set(self.host)

    def enter(self) -> None:
        self.users += 1

    def leave(self) -> bool:
        """Returns whether that was the last."""
        self.users -= 1
        if not self.users:
            self.host.see_guest_off()
            self.is_unwanted.set()
        return not self.users

    def _end(self, outcome: Any) -> None:
        _here.guest = None
        self.host.see_guest_off()
        self.ended.set_result(None)
        outcome.unwrap()  # a KeyboardInterrupt that Trio has held back goes on to the loop


@contextlib.asynccontextmanager
async def hosting_trio() -> AsyncIterator[AsyncioHost]:
    loop = asyncio.get_running_loop()
    while (guest := getattr(_here, "guest", None)) and guest.loop is loop and not guest.users:
        await asyncio.shield(guest.ended)
    if guest is None and not trio.lowlevel.in_trio_run():
        guest = _here.guest = _Guest(loop)
    elif guest is None or guest.loop is not loop or guest.process != os.getpid():
        raise RuntimeError(
            "this thread is in another Trio run, or has a block open on another loop or from before"
            " a fork: open this link in a new thread, or with chatterd_trio.blocking"
        )
    guest.enter()
    try:
        yield guest.host
    finally:
        if guest.leave():
            await wait_through_cancellation(guest.ended, lambda: None)


async def wait_through_cancellation(future: asyncio.Future[Any], hurry: Callable[[], None]) -> None:
    """A cancellation calls `hurry`, and is raised when the future is done."""
    cancellation = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancellation = error
            hurry()
    if cancellation is not None:
        raise cancellation
