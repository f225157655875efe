"""A nursery for tasks that serve a user's block."""

import contextlib
from collections.abc import AsyncIterator

import trio


@contextlib.asynccontextmanager
async def plain_nursery() -> AsyncIterator[trio.Nursery]:
    """Its tasks end with the block, and the block's exception comes out as itself."""
    error: BaseException | None = None
    async with trio.open_nursery() as nursery:
        try:
            yield nursery
        except BaseException as caught:
            error = caught
        nursery.cancel_scope.cancel()
    if error is not None:
        raise error
