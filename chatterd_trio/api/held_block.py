"""An endpoint's block, which a Trio task holds open for a user who is in none."""

import contextlib
from collections.abc import Callable
from typing import Generic, TypeVar

import trio

from .endpoint import Endpoint

E = TypeVar("E", bound=Endpoint)


class HeldBlock(Generic[E]):
    """All its methods are for Trio's thread."""

    def __init__(self, block: contextlib.AbstractAsyncContextManager[E]) -> None:
        self._block = block
        self._scope = trio.CancelScope()
        self._leaving = trio.Event()
        self._error: BaseException | None = None

    async def live(self, on_open: Callable[[E], None]) -> BaseException | None:
        """Returns what came out of the block, unless that is the user's own exception."""
        with self._scope:
            try:
                async with self._block as endpoint:
                    on_open(endpoint)
                    await self._leaving.wait()
                    if self._error is not None:
                        raise self._error
            except trio.Cancelled:
                raise
            except BaseException as raised:  # even a SystemExit, which would end all of Trio's run
                return None if raised is self._error else raised
        return None

    def leave(self, error: BaseException | None) -> None:
        """As the user does: normally, or by that exception."""
        self._error = error
        self._leaving.set()

    def cancel(self) -> None:
        self._scope.cancel()
