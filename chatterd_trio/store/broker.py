"""What a room needs of JetStream. Calls take batches, since each crosses to another thread.

Any call may raise ConnectionError, after which its effect is unknown and `connect` must follow.
"""

import enum
from typing import NamedTuple, Protocol


class StreamKind(enum.StrEnum):
    LOG = enum.auto()
    PLACES = enum.auto()  # which keeps only the last entry of each key


class Entry(NamedTuple):
    number: int
    at: float  # by the server's wall clock
    data: bytes


class Put(NamedTuple):
    key: str
    expected: int | None  # the number of that key's last entry, or 0 if it must have none
    data: bytes


class Facts(NamedTuple):
    """Of the log."""

    id: bytes
    size: int  # that it is kept to, in bytes
    first: int
    last: int


class Broker(Protocol):
    servers: int
    max_bytes: int  # of an entry or a word, on this connection

    async def connect(self, *, may_create: bool) -> Facts:
        """To the next server. Raises NatsError if that refuses us or the room."""

    async def facts(self) -> Facts: ...

    async def put(self, stream: StreamKind, puts: list[Put]) -> list[int | None]:
        """Returns each one's number, or None if its key's last entry was not the expected one."""

    async def last(self, stream: StreamKind, keys: list[str]) -> list[Entry | None]: ...

    async def get(self, number: int) -> Entry | None: ...

    async def read(self, number: int) -> list[Entry]:
        """The log from there on, a few megabytes at most. It waits a second for any to come."""

    async def say(self, words: list[bytes]) -> None:
        """To all the room's listeners that are connected now, ourselves included."""

    async def hear(self) -> list[bytes]: ...
