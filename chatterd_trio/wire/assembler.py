"""Putting records together from the payloads of DATA frames, copying each body once."""

from collections.abc import Iterator
from typing import Final

from .frames import Piece, ProtocolError
from .records import HEADER, MAX_BODY, Record, checked

_TINY_FRAGMENT: Final = 1024


class Assembler:
    __slots__ = ("_fragments", "_needed", "size")

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._fragments: list[Piece] = []
        self._needed = HEADER.size  # for the next step: the header, and then the whole record
        self.size = 0  # how much of the next record has arrived

    @property
    def missing(self) -> int:
        """The bytes that the next record lacks, or 0 if not even its header has come."""
        return self._needed - self.size if self.size >= HEADER.size else 0

    def feed(self, fragments: list[Piece]) -> Iterator[Record]:
        for fragment in fragments:
            held = self._fragments
            self.size += len(fragment)
            if held and len(held[-1]) < _TINY_FRAGMENT:  # which keeps the header in one piece, too
                fragment = b"".join([held.pop(), fragment])
            held.append(fragment)
            if self.size >= self._needed:
                yield from self._take_whole()

    def _take_whole(self) -> Iterator[Record]:
        """Each record ends within the last fragment, or it would have been taken before."""
        *earlier, last = self._fragments
        position = 0  # of the next record in `last`, unless it began earlier
        while self.size >= HEADER.size:
            first = earlier[0] if earlier else last
            kind, speaker_size, count, body_size = HEADER.unpack_from(first, position)
            if body_size > MAX_BODY:
                raise ProtocolError(f"it sent a record of {body_size} bytes")
            start = position + HEADER.size + speaker_size
            self._needed = start + body_size - position
            if self.size < self._needed:
                break
            speaker = bytes(first[position + HEADER.size : start]) if speaker_size else b""
            self.size -= self._needed
            position = len(last) - self.size
            if earlier:
                body = b"".join(
                    [memoryview(first)[start:], *earlier[1:], memoryview(last)[:position]]
                )
            else:
                body = bytes(last[start:position])
            earlier, self._needed = [], HEADER.size
            yield checked(Record(kind, body, count, speaker))
        self._fragments = [*earlier, last[position:]] if self.size else []
