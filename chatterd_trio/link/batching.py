"""From what users give to records."""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any, Final

from ..transport.address import to_bytes
from ..wire import records
from ..wire.records import MAX_MESSAGE, Record
from .state import Link

Sendable = str | bytes | bytearray | memoryview

BATCH_BYTES: Final = 256 << 10
PER_MESSAGE: Final = 4  # the most that a record adds to each


def encode_message(message: Sendable) -> bytes:
    if not isinstance(message, bytes):
        message = to_bytes(message) if isinstance(message, str) else bytes(memoryview(message))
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


def cut_between_messages(items: list[bytes]) -> Iterator[tuple[list[bytes], int]]:
    """Runs that each fit a record, with their sizes."""
    if (size := sum(map(len, items)) + PER_MESSAGE * len(items)) <= BATCH_BYTES:
        if items:
            yield items, size
        return
    ends = list(itertools.accumulate(map(len, items), initial=0))
    start = 0
    while start < len(items):
        stop = bisect_right(ends, ends[start] + BATCH_BYTES, start + 2) - 1
        stop = min(stop, start + BATCH_BYTES // PER_MESSAGE)
        yield items[start:stop], ends[stop] - ends[start] + PER_MESSAGE * (stop - start)
        start = stop


def cut_between_lines(data: bytes) -> list[bytes]:
    runs, start = [], 0
    while start < len(data):
        # Generously, so that what a caller read in one go is not cut for a few bytes.
        stop = data.find(b"\n", start + 2 * BATCH_BYTES) + 1 or len(data)
        if stop - start > MAX_MESSAGE:
            stop = data.rfind(b"\n", start, stop - 1) + 1 or stop
            line_end = data.endswith(b"\n", start, stop) + data.endswith(b"\r\n", start, stop)
            if stop - start - line_end > MAX_MESSAGE:
                raise ValueError(f"a line of {stop - start} bytes is over the limit of 16 MiB")
        runs.append(bytes(data[start:stop]))
        start = stop
    return runs


class OpenBatch:
    """Messages, or runs of lines, that are gathering for one target."""

    __slots__ = ("_items", "_key", "_limit", "_lines", "size", "target")

    def __init__(self) -> None:
        self._items: list[bytes] = []
        self._lines = False
        self._key: object = None
        self._limit = self.size = 0
        self.target: Link | None = None

    def takes(self, target: Link | None, size: int, *, lines: bool) -> bool:
        return target is self.target and lines == self._lines and self.size + size <= BATCH_BYTES

    def add(self, target: Link | None, items: list[bytes], size: int, *, lines: bool) -> None:
        self.target, self._lines = target, lines
        self._items += items
        self.size += size

    def allow(self, key: object, room: int) -> None:
        """Let `extend` take further messages that come with this key, up to a size of `room`."""
        if self.size:
            self._key, self._limit = key, min(room, BATCH_BYTES)

    def extend(self, key: object, data: bytes) -> bool:
        """The short way for a message that follows another to the same place."""
        size = self.size + len(data) + PER_MESSAGE
        if fits := size < self._limit and key is self._key:
            self._items.append(data)
            self.size = size
        return fits

    def take(self) -> Record:
        items, self._items = self._items, []
        self._limit = self.size = 0
        return records.of_lines(b"".join(items)) if self._lines else records.of_messages(items)
