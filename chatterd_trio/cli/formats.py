"""The forms that stdout can take: v3 text lines, or only the peers' bytes."""

from typing import Protocol

from .. import Batch, Notice, Peer
from .escape import escape, escape_lines, printable
from .stamps import line_start
from .stderr import Stderr


class Format(Protocol):
    """Each method returns what goes to stdout."""

    def messages(self, batch: Batch) -> bytes: ...

    def event(self, event: Notice | None, status: str | None) -> bytes:
        """`status` is the event's v3 line, if it has one. None is the event of shutting down."""


class TextFormat:
    def __init__(self, name: str, *, timestamps: bool) -> None:
        self._name = name
        self._timestamps = timestamps

    def messages(self, batch: Batch) -> bytes:
        heading = printable(f"{self._name} message from {batch.sender}: ")
        prefix = (line_start(self._timestamps) + heading).encode()
        if not batch.is_lines:
            return b"".join([prefix + escape(message) + b"\n" for message in batch.messages])
        text = batch.raw
        text = escape_lines(text.replace(b"\r\n", b"\n") if b"\r" in text else text)
        lines = memoryview(text.replace(b"\n", b"\n" + prefix))
        return b"".join(
            [prefix, lines, b"\n"] if _is_open(text) else [prefix, lines[: -len(prefix)]]
        )

    def event(self, event: Notice | None, status: str | None) -> bytes:
        return f"{line_start(self._timestamps)}{printable(status)}\n".encode() if status else b""


def _is_open(text: bytes) -> bool:
    return not text.endswith(b"\n")


class RawFormat:
    def __init__(self, stderr: Stderr) -> None:
        self._stderr = stderr
        self._open_line: tuple[Peer, str] | None = None  # whose line lacks its end

    def messages(self, batch: Batch) -> bytes:
        data, source = batch.raw, (batch.peer, batch.sender)
        if self._open_line not in (None, source):
            data = b"\n" + data
        self._open_line = source if _is_open(data) else None
        return data

    def event(self, event: Notice | None, status: str | None) -> bytes:
        if status:
            self._stderr.say(status)
        return b""
