"""The forms that stdout can take: v3 text lines, or only the peers' bytes."""

from collections.abc import Iterator
from typing import Final, Protocol

from ... import MAX_LINE, Batch, Midstream, Notice
from ..text.escape import escape, escape_lines, printable
from ..text.stamps import line_start, wall_time
from ..text.stderr import Stderr

_MAX_PIECE: Final = 16 << 20


def lines_of(batch: Batch) -> bytes:
    """The messages of a batch that `is_lines`, each followed by LF."""
    text = batch.raw
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    return text + b"\n" * _is_open(text)


def in_pieces(text: bytes, growth: int) -> Iterator[bytes]:
    """Cut between lines, since short lines that each get a long prefix grow hundreds of times."""
    start = 0
    while start < len(text):
        stop = text.find(b"\n", start + _MAX_PIECE // growth) + 1 or len(text)
        yield text[start:stop]
        start = stop


class Format(Protocol):
    """Each method gives what goes to stdout."""

    def separator(self, batch: Batch) -> bytes:
        """What must go before the batch."""
        return b""

    def messages(self, batch: Batch) -> Iterator[bytes | bytearray]: ...

    def has_one_line_each(self, batch: Batch) -> bool:
        """Whether each LF that `messages` gives is the end of a message."""
        return True

    def event(self, event: Notice | None, status: str | None) -> bytes:
        """`status` is the event's v3 line, if it has one. None is the event of shutting down."""


class TextFormat(Format):
    def __init__(self, name: str, *, timestamps: bool) -> None:
        self._name = name
        self._timestamps = timestamps

    def messages(self, batch: Batch) -> Iterator[bytearray]:
        heading = printable(f"{self._name} message from {batch.sender}: ")
        if batch.said_at is not None:
            heading = f"{wall_time(batch.said_at)} {heading}"
        prefix = (line_start(self._timestamps) + heading).encode()
        if batch.is_lines:
            text = escape_lines(lines_of(batch))
        else:
            text = b"\n".join([*map(escape, batch.messages), b""])
        for piece in in_pieces(text, len(prefix)):
            shown = (bytearray(prefix) + piece).replace(b"\n", b"\n" + prefix)
            del shown[-len(prefix) :]  # in place, where slicing bytes would copy them all
            yield shown

    def event(self, event: Notice | None, status: str | None) -> bytes:
        return f"{line_start(self._timestamps)}{printable(status)}\n".encode() if status else b""


def _is_open(text: bytes) -> bool:
    return not text.endswith(b"\n")


class RawFormat(Format):
    def __init__(self, stderr: Stderr, *, starts_within_line: bool = False) -> None:
        self._stderr = stderr
        # Whose line lacks its end. With no origin, an earlier run left it.
        self._open_line: tuple[bytes | None, str] | None = (
            (None, "") if starts_within_line else None
        )
        self._is_piece = False  # and goes on in a later batch

    def separator(self, batch: Batch) -> bytes:
        if self._open_line is None or self._open_line == (batch.origin.id, batch.sender):
            return b""
        if self._is_piece:
            self._stderr.say(f"a line from {self._open_line[1]} is over 15.5 MiB, and was split")
        return b"\n"

    def messages(self, batch: Batch) -> Iterator[bytes]:
        data = batch.raw
        self._open_line = (batch.origin.id, batch.sender) if _is_open(data) else None
        self._is_piece = len(data) >= MAX_LINE
        yield data

    def has_one_line_each(self, batch: Batch) -> bool:
        return batch.is_lines

    def event(self, event: Notice | None, status: str | None) -> bytes:
        if isinstance(event, Midstream) and self._open_line == (None, ""):
            self._open_line = None  # this may be the rest of that very line
        if status:
            self._stderr.say(status)
        return b""
