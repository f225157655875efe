"""A nursery for tasks that serve a user's block."""

import contextlib
from collections.abc import AsyncIterator
from typing import NoReturn

import trio


@contextlib.asynccontextmanager
async def plain_nursery() -> AsyncIterator[trio.Nursery]:
    """Its tasks end with the block, and a lone exception comes out as itself."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as caught:
        group = caught
    else:
        return
    raise_ungrouped(group)


def raise_ungrouped(group: BaseExceptionGroup[BaseException]) -> NoReturn:
    """Not within `except`, where the group would become the context of its own member."""
    _, rest = group.split(trio.Cancelled)  # one of those comes again at the next checkpoint
    errors = group if rest is None else rest
    raise errors.exceptions[0] if len(errors.exceptions) == 1 else errors
