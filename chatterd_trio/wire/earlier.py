"""The body of an EARLIER record: what was said in a room before its reader came, and when.

That record has a count of 0, so history takes no place in the stream's numbering. Nobody confirms
it, waits for it or inherits it.
"""

import functools
import struct
from typing import Final, NamedTuple

from . import records
from .assembler import Assembler
from .frames import ProtocolError
from .records import Record

_TIME: Final = struct.Struct(">Q")
_LATEST: Final = 253_402_214_400_000  # the last day that has a date in every zone, in ms


class Said(NamedTuple):
    at: float  # by the wall clock
    record: Record


class Earlier(Record):
    """Its body is made when it is written, so that many newcomers share the memory."""

    __slots__ = ("said",)

    def __init__(self, said: list[Said]) -> None:
        self.kind, self.count, self.speaker = records.EARLIER, 0, b""
        self.origin, self.number, self.said = b"", 0, said
        size = sum(_TIME.size + records.TAG.size + each.record.size for each in said)
        self.cost, self.size = records.OVERHEAD, records.HEADER.size + 4 + size

    @property
    def body(self) -> bytes:  # type: ignore[override]
        return _body_of(self)


@functools.lru_cache(maxsize=4)
def _body_of(earlier: Earlier) -> bytes:
    times = (_TIME.pack(max(round(at * 1000), 0)) for at, _ in earlier.said)
    parts = (part for _, record in earlier.said for part in (record.tagged_header, record.body))
    return b"".join([len(earlier.said).to_bytes(4), *times, *parts])


def parse(body: bytes) -> list[Said]:
    """Raises ProtocolError."""
    count, assembler = int.from_bytes(body[:4]), Assembler()
    start = 4 + _TIME.size * count
    assembler.expect_tags(True)
    found = assembler.feed([body[start:]]) if start < len(body) else []
    if assembler.size or len(found) != count or not all(each.count for each in found):
        raise ProtocolError("it sent a history that does not add up")
    times = (min(ms, _LATEST) / 1000 for (ms,) in _TIME.iter_unpack(body[4:start]))
    return list(map(Said, times, found))
