"""The forms that stdout can take: v3 text lines, or only the peers' bytes."""

from collections.abc import Iterator
from typing import Final, Protocol

from .. import Batch, Notice, Peer
from .escape import escape, escape_lines, printable
from .stamps import line_start
from .stderr import Stderr

# Short lines under a long name grow hundreds of times, so a batch is rendered in pieces.
MAX_PIECE: Final = 16 << 20


class Format(Protocol):
    """Each method gives what goes to stdout."""

    def messages(self, batch: Batch) -> Iterator[bytes]: ...

    def event(self, event: Notice | None, status: str | None) -> bytes:
        """`status` is the event's v3 line, if it has one. None is the event of shutting down."""


class TextFormat:
    def __init__(self, name: str, *, timestamps: bool) -> None:
        self._name = name
        self._timestamps = timestamps

    def messages(self, batch: Batch) -> Iterator[bytes]:
        heading = printable(f"{self._name} message from {batch.sender}: ")
        prefix = (line_start(self._timestamps) + heading).encode()
        if not batch.is_lines:
            text = b"\n".join([*map(escape, batch.messages), b""])
        else:
            text = batch.raw
            text = escape_lines(text.replace(b"\r\n", b"\n") if b"\r" in text else text)
            text += b"\n" * _is_open(text)
        start = 0
        while start < len(text):
            stop = text.find(b"\n", start + MAX_PIECE // len(prefix)) + 1 or len(text)
            lines = memoryview(text[start:stop].replace(b"\n", b"\n" + prefix))
            yield prefix + lines[: -len(prefix)]
            start = stop

    def event(self, event: Notice | None, status: str | None) -> bytes:
        return f"{line_start(self._timestamps)}{printable(status)}\n".encode() if status else b""


def _is_open(text: bytes) -> bool:
    return not text.endswith(b"\n")


class RawFormat:
    def __init__(self, stderr: Stderr) -> None:
        self._stderr = stderr
        self._open_line: tuple[Peer, str] | None = None  # whose line lacks its end

    def messages(self, batch: Batch) -> Iterator[bytes]:
        data, source = batch.raw, (batch.peer, batch.sender)
        if self._open_line not in (None, source):
            data = b"\n" + data
        self._open_line = source if _is_open(data) else None
        yield data

    def event(self, event: Notice | None, status: str | None) -> bytes:
        if status:
            self._stderr.say(status)
        return b""
