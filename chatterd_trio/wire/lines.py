"""Finding whole lines in a stream of bytes."""

from .frames import character_boundary


class LineBuffer:
    """Turns chunks, cut anywhere, into runs of whole lines for `send_lines`.

    It holds back the unfinished last line. Once that is longer than `max_line`, it comes out in
    pieces, cut between characters.
    """

    def __init__(self, max_line: int) -> None:
        self._max_line = max_line
        self._held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        held = self._held
        if cut := chunk.rfind(b"\n") + 1:
            lines = b"".join([held, memoryview(chunk)[:cut]])
            held[:] = chunk[cut:]
            return lines
        held += chunk
        if len(held) <= self._max_line + 1:  # the one more may be the CR of a CRLF
            return b""
        tail = bytes(held[-5:])
        cut = len(held) - len(tail) + character_boundary(tail, len(tail) - 1)
        piece = bytes(memoryview(held)[:cut])
        del held[:cut]
        return piece

    def rest(self) -> bytes:
        """Take the unfinished line, at the end of the stream."""
        rest, self._held = bytes(self._held), bytearray()
        return rest
