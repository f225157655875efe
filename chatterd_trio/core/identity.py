"""An endpoint's id, and the secrets of its links."""

import hashlib
from typing import Final

from ..wire.control import ID_SIZE

_MARK_SIZE: Final = 4


class Identity:
    """All of it follows from `seed`, which must be random and stay private."""

    def __init__(self, seed: bytes, room_id: bytes | None = None) -> None:
        """The listeners of one room on NATS know each other's secrets for their own."""
        self._seed = seed
        self._draws = 0
        self.id = self._draw()
        self._mark = (room_id or self.id)[:_MARK_SIZE]

    def new_secret(self) -> bytes:
        return self._mark + self._draw()[_MARK_SIZE:]

    def has_issued(self, secret: bytes) -> bool:
        """Tells a peer that we have forgotten from one that knew an earlier listener."""
        return secret.startswith(self._mark)

    def _draw(self) -> bytes:
        self._draws += 1
        number = self._draws.to_bytes(8)
        return hashlib.blake2b(number, key=self._seed, digest_size=ID_SIZE).digest()
