"""Finding whole lines in a stream of bytes."""

from typing import Final

from .frames import Piece, character_boundary
from .records import MAX_MESSAGE

_SHORT_CHUNK: Final = 4096


MAX_LINE: Final = MAX_MESSAGE - (512 << 10)  # so that one more read still fits a message


class LineBuffer:
    """Turns chunks, cut anywhere, into runs of whole lines for `send_lines`.

    It holds back the unfinished last line. Once that is longer than `max_line`, it comes out in
    pieces, cut between characters.
    """

    def __init__(self, max_line: int) -> None:
        self._max_line = max_line
        self._held: list[bytes] = []
        self._size = 0

    @property
    def held_bytes(self) -> int:
        """Of a line whose end has not come."""
        return self._size

    def feed(self, chunk: bytes) -> bytes:
        """Returns the lines that are now whole, with their ends, and holds the rest."""
        if cut := chunk.rfind(b"\n") + 1:
            if cut == len(chunk) and not self._size:
                return bytes(chunk)
            return self._swap([*self._held, memoryview(chunk)[:cut]], chunk[cut:])
        # A trickle of single bytes would cost forty times its size as separate objects.
        is_short = self._held and len(self._held[-1]) < _SHORT_CHUNK
        self._held.append(self._held.pop() + chunk if is_short else bytes(chunk))
        self._size += len(chunk)
        if self._size <= self._max_line + 1:  # the one more may be the CR of a CRLF
            return b""
        *earlier, last = self._held
        if earlier:
            last = earlier.pop() + last
        tail = last[-5:]
        cut = len(last) - len(tail) + character_boundary(tail, len(tail) - 1)
        return self._swap([*earlier, memoryview(last)[:cut]], last[cut:])

    def rest(self) -> bytes:
        """Take the unfinished line, at the end of the stream."""
        return self._swap([*self._held], b"")

    def _swap(self, parts: list[Piece], held: bytes) -> bytes:
        self._held, self._size = [bytes(held)] if held else [], len(held)
        return b"".join(parts)
