"""What went wrong with a forwarded connection."""

import contextlib
from typing import Final, Self

import attrs
import trio

_MAX_WAITING: Final = 4096


@attrs.frozen
class Trouble:
    """A connection to the service `name` was refused or reset. The others go on."""

    name: str
    peer: str | None  # if it got as far as one
    reason: str


class Troubles:
    """Iterate over it for each Trouble. Beyond 4,096 unread ones, further ones are left out."""

    def __init__(self) -> None:
        self._post, self._troubles = trio.open_memory_channel[Trouble](_MAX_WAITING)

    def report(self, trouble: Trouble) -> None:
        """Add one. It never waits."""
        with contextlib.suppress(trio.WouldBlock):
            self._post.send_nowait(trouble)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Trouble:
        return await self._troubles.receive()
