"""Work that blocks. It is never abandoned, so a cancellation comes before it or after it."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio

from ..timing import is_virtual_time

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


async def in_thread(function: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Under a MockClock it runs at once, since time would jump on without waiting for a thread."""
    if is_virtual_time():
        await trio.lowlevel.checkpoint()
        return function(*arguments)
    has_begun = False

    def run() -> T:
        nonlocal has_begun
        has_begun = True
        return function(*arguments)

    try:
        # Its callers bound themselves, and must not wait behind the program's own threads.
        return await trio.to_thread.run_sync(run, limiter=trio.CapacityLimiter(1))
    except RuntimeError:
        if has_begun:
            raise
    return run()  # no thread can start, as on Python 3.12 once it is exiting
