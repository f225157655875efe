"""What a channel of requests carries, each way: a number, an outcome, a length and a body."""

import struct
from typing import Final

from .frames import ProtocolError
from .records import MAX_MESSAGE

MAX_REQUESTS: Final = 4096  # that are unanswered on one channel

# The outcomes. The body of all but the first is the reason, in UTF-8.
DONE: Final = 0  # which a request itself has too
FAILED: Final = 1  # the handler raised
REFUSED: Final = 2  # no handler has seen it
STOPPED: Final = 3  # the handler began, and was not left to end
LONGEST_REASON: Final = 4096

_HEADER: Final = struct.Struct(">QBI")
HEADER_SIZE: Final = _HEADER.size
encode_header: Final = _HEADER.pack


class Splitter:
    __slots__ = ("_held", "_needed")

    def __init__(self) -> None:
        self._held = bytearray()
        self._needed = 0

    @property
    def unfinished(self) -> int:
        return len(self._held)

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """The number, outcome and body of each that is now whole. Raises ProtocolError."""
        if held := self._held:
            held += data
            if len(held) < self._needed:
                return []
            data = bytes(held)
            held.clear()
        whole, position, size, unpack = [], 0, len(data), _HEADER.unpack_from
        while (stop := position + HEADER_SIZE) <= size:
            number, outcome, length = unpack(data, position)
            if length > MAX_MESSAGE:
                raise ProtocolError("a request or an answer is over 16 MiB")
            start, stop = stop, stop + length
            if stop > size:
                break
            whole.append((number, outcome, data[start:stop]))
            position = stop
        if position < size:
            held += memoryview(data)[position:]
            self._needed = stop - position
        return whole
