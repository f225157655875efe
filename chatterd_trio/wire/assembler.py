"""Putting records together from the payloads of DATA frames, copying each body once."""

from typing import Final

from .frames import Piece, ProtocolError
from .records import HEADER, MAX_BODY, TAG, Record, checked

_TINY_FRAGMENT: Final = 1024
_HEADER_SIZE: Final = HEADER.size


class Assembler:
    __slots__ = ("_fragments", "_needed", "_tag_size", "size")

    def __init__(self) -> None:
        self._tag_size = 0
        self.clear()

    def expect_tags(self, has_tags: bool) -> None:
        self._tag_size = TAG.size * has_tags

    def clear(self) -> None:
        self._fragments: list[Piece] = []
        self._needed = HEADER.size  # for the next step: the header, and then the whole record
        self.size = 0  # how much of the next record has arrived

    @property
    def missing(self) -> int:
        """The bytes that the next record lacks, or 0 if not even its header has come."""
        return self._needed - self.size if self.size >= HEADER.size else 0

    def feed(self, fragments: list[Piece]) -> list[Record]:
        """The records that are now whole. After a ProtocolError, it holds nothing."""
        records: list[Record] = []
        try:
            for fragment in fragments:
                held = self._fragments
                self.size += len(fragment)
                if held and len(held[-1]) < _TINY_FRAGMENT:  # which keeps a header in one piece
                    fragment = b"".join([held.pop(), fragment])
                if self.size >= self._needed:
                    self._take_whole(held, fragment, records)
                else:
                    held.append(fragment)
        except ProtocolError:
            self.clear()
            raise
        return records

    def _take_whole(self, earlier: list[Piece], last: Piece, records: list[Record]) -> None:
        """Each record ends within the last fragment, or it would have been taken before."""
        position, size, needed = 0, self.size, _HEADER_SIZE  # the position is one in `last`
        while size >= _HEADER_SIZE:
            first = earlier[0] if earlier else last
            kind, speaker_size, count, body_size = HEADER.unpack_from(first, position)
            if body_size > MAX_BODY:
                raise ProtocolError(f"it sent a record of {body_size} bytes")
            tag_at = position + _HEADER_SIZE
            speaker_at = tag_at + self._tag_size if count else tag_at
            start = speaker_at + speaker_size
            if size < start + body_size - position:
                needed = start + body_size - position
                break
            speaker = bytes(first[speaker_at:start]) if speaker_size else b""
            size -= start + body_size - position
            position = len(last) - size
            if earlier:
                parts = [memoryview(first)[start:], *earlier[1:], memoryview(last)[:position]]
                body = b"".join(parts)
                earlier.clear()
            else:
                body = bytes(last[start:position])
            record = Record(kind, body, count, speaker)
            if speaker_at > tag_at:
                record.tag(*TAG.unpack_from(first, tag_at))
            records.append(checked(record))
        if size:
            earlier.append(last[position:])
        self.size, self._needed = size, needed
