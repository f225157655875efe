"""What an adapter for other threads needs of an endpoint, beyond what users call.

A thread cannot wait for the Trio thread with each message. So it is promised space first, and what
it then sends is added without further checks.
"""

from typing import Final

from ..core.node import Life
from ..core.peer import Peer
from .endpoint import Endpoint

_OPEN: Final = Life.OPEN  # an enum's members are slow to look up


class Crossing:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._node = endpoint._node
        self.buffer_bytes = self._node.terms.buffer_bytes

    # From any thread

    @property
    def takes_messages(self) -> bool:
        return self._node.life is _OPEN and not self._endpoint._is_inherited

    def check_process(self) -> None:
        """Raises RuntimeError in a forked child."""
        self._endpoint._check_process()

    # In the Trio thread

    async def wait_for_space(self, to: Peer | None, size: int) -> None:
        await self._endpoint._wait_for_space(to, size)

    def add(self, messages: list[bytes], to: Peer | None) -> None:
        """They count as sent, even if the endpoint has closed meanwhile."""
        endpoint = self._endpoint
        endpoint._add_batch(self._node.role.target(to, endpoint._station.now()), messages)
