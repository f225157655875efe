"""From what users give to records."""

from collections.abc import Iterable, Iterator
from typing import Any, Final

from ..wire import records
from ..wire.frames import to_bytes
from ..wire.records import MAX_MESSAGE, PER_MESSAGE, Record
from .link import Link

Sendable = str | bytes | bytearray | memoryview

_BATCH_BYTES: Final = 256 << 10
_NO_KEY: Final = object()


def encode_message(message: Sendable) -> bytes:
    if not isinstance(message, bytes):
        try:
            message = to_bytes(message) if isinstance(message, str) else bytes(memoryview(message))
        except TypeError:
            raise TypeError(f"a message is text or bytes, not {type(message).__name__}") from None
    if len(message) > MAX_MESSAGE:
        raise ValueError(f"a message of {len(message)} bytes is over the limit of 16 MiB")
    return message


def encode_batch(messages: Iterable[Sendable]) -> list[bytes]:
    if isinstance(messages, Sendable):
        raise TypeError("send_batch takes several messages; for one, use send")
    items: list[Any] = list(messages)
    if set(map(type, items)) == {bytes} and sum(map(len, items)) <= MAX_MESSAGE:
        return items
    return list(map(encode_message, items))


def size_of(messages: list[bytes]) -> int:
    return sum(map(len, messages)) + PER_MESSAGE * len(messages)


def cut_between_messages(messages: list[bytes]) -> Iterator[tuple[list[bytes], int]]:
    """Runs that each fit a record, with their sizes."""
    if (size := size_of(messages)) > _BATCH_BYTES:
        yield from ((run, size_of(run)) for run in records.runs_of_messages(messages, _BATCH_BYTES))
    elif messages:
        yield messages, size


def cut_between_lines(data: bytes) -> list[bytes]:
    if isinstance(data, str):
        raise TypeError("lines must be bytes; encode the text first")
    # Generously, so that what a caller read in one go is not cut for a few bytes.
    if len(data) <= 2 * _BATCH_BYTES:
        return [bytes(data)] if data else []
    runs = []
    for run in records.runs_of_lines(bytes(data), 2 * _BATCH_BYTES):
        if len(run) > MAX_MESSAGE:
            if last_line := run.rfind(b"\n", 0, -1) + 1:
                runs.append(run[:last_line])
                run = run[last_line:]
            if len(run) - run.endswith(b"\n") - run.endswith(b"\r\n") > MAX_MESSAGE:
                raise ValueError(f"a line of {len(run)} bytes is over the limit of 16 MiB")
        runs.append(run)
    return runs


class OpenBatch:
    """Messages, or runs of lines, that are gathering for one target."""

    __slots__ = ("_items", "_key", "_limit", "is_lines", "opened_at", "size", "target")

    def __init__(self) -> None:
        self._items: list[bytes] = []
        self.is_lines = False
        self._key: object = _NO_KEY
        self._limit = self.size = 0
        self.opened_at = 0.0
        self.target: Link | None = None

    def __len__(self) -> int:
        return len(self._items)

    def takes(self, target: Link | None, size: int, *, lines: bool) -> bool:
        return target is self.target and lines == self.is_lines and self.size + size <= _BATCH_BYTES

    def add(
        self, target: Link | None, items: list[bytes], size: int, now: float, *, lines: bool
    ) -> None:
        if not self.size:
            self.opened_at = now
        self.target, self.is_lines = target, lines
        self._items += items
        self.size += size

    def allow(self, key: object, free_bytes: int) -> None:
        """Let `extend` take further messages that come with this key, up to that size."""
        if self.size:
            self._key, self._limit = key, min(free_bytes, _BATCH_BYTES)

    def forbid(self) -> None:
        self._limit = 0

    def extend(self, key: object, data: bytes) -> bool:
        """The short way for a message that follows another to the same place."""
        size = self.size + len(data) + PER_MESSAGE
        if size < self._limit and key is self._key:
            self._items.append(data)
            self.size = size
            return True
        return False

    def take(self) -> Record:
        items, self._items = self._items, []
        self._limit = self.size = 0
        return records.of_lines(b"".join(items)) if self.is_lines else records.of_messages(items)
