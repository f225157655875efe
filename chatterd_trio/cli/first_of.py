"""A race between tasks."""

from collections.abc import Awaitable, Callable

import trio

from .failure import Failure


async def first_of(*tasks: Callable[[], Awaitable[None]]) -> None:
    """Run until one of them ends. A Failure comes out as itself, and not in a group."""
    failures = []

    async def race(task: Callable[[], Awaitable[None]]) -> None:
        try:
            await task()
        except Failure as failure:
            failures.append(failure)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for task in tasks:
            nursery.start_soon(race, task)
    if failures:
        raise failures[0]
