"""Tags for new messages. One origin's numbers run on without a hole, and are never used twice."""

import hashlib

from ..wire.control import ID_SIZE
from ..wire.records import Record


def new_origin(seed: bytes) -> bytes:
    """`seed` must be new for each process. It may be a secret, and is not given away."""
    return hashlib.blake2b(seed, digest_size=ID_SIZE).digest()


class Numbering:
    __slots__ = ("_next", "_origin")

    def __init__(self, seed: bytes) -> None:
        self._origin = new_origin(seed)
        self._next = 0

    def tag(self, record: Record) -> Record:
        number = self._next
        self._next = number + record.count
        return record.tag(self._origin, number)
