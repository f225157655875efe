"""Records: the batches in which messages are queued, sent, sent again and handed over.

A record's bytes are encoded once and never change, so any number of outboxes can share it.
Work that is done for each message happens inside one C call, never in a Python loop.
"""

import functools
import io
import struct
from collections.abc import Iterator
from typing import Final

from . import frames
from .frames import ProtocolError

LINES: Final = 1
MESSAGES: Final = 2
END: Final = 3
PRESENT: Final = 4
JOINED: Final = 5
LEFT: Final = 6
TIMED_OUT: Final = 7

MAX_MESSAGE: Final = 16 << 20
MAX_BODY: Final = MAX_MESSAGE + 8

# Roughly what Python spends on a record beside its body. Counting it keeps bounds true for a
# stream of tiny records.
OVERHEAD: Final = 256

_HEADER: Final = struct.Struct(">BBI")


class Record:
    """`count` messages, or with a count of 0 a notice such as the end of input.

    `speaker` is set when a room passes the record on. `serial` is the first message's number among
    a listener's broadcasts, or -1; it does not travel.
    """

    __slots__ = ("body", "cost", "count", "header", "kind", "serial", "speaker", "was_sent")

    def __init__(
        self, kind: int, body: bytes = b"", count: int = 0, speaker: bytes = b"", serial: int = -1
    ) -> None:
        self.kind = kind
        self.body = body
        self.count = count
        self.speaker = speaker
        self.serial = serial
        self.header = _HEADER.pack(kind, len(speaker), len(body)) + speaker
        self.cost = len(body) + OVERHEAD
        self.was_sent = False

    @property
    def size(self) -> int:
        """Its length on the wire."""
        return len(self.header) + len(self.body)

    @property
    def is_private(self) -> bool:
        """Whether it holds messages for one peer only."""
        return self.serial < 0 and self.count > 0 and not self.speaker

    def spoken_by(self, speaker: bytes) -> "Record":
        return Record(self.kind, self.body, self.count, speaker)

    def hollow(self) -> "Record":
        """A stand-in that keeps the record's place in a stream and none of its bytes."""
        return Record(self.kind, b"", self.count, self.speaker, self.serial)

    def messages(self) -> list[bytes]:
        """Each message; a line comes without its LF or CRLF."""
        if self.kind != LINES:
            return _unpack_table(self.body) if self.body else []
        body = self.body.replace(b"\r\n", b"\n") if b"\r" in self.body else self.body
        lines = body.split(b"\n")
        del lines[self.count :]
        return lines

    def raw(self) -> bytes:
        """Lines exactly as they were given, or each message followed by LF."""
        return self.body if self.kind == LINES else b"\n".join([*self.messages(), b""])

    def after(self, skipped: int) -> "Record":
        """The record without its first `skipped` messages, which a peer has confirmed."""
        if not skipped:
            return self
        if self.kind == LINES:
            body = self.body.split(b"\n", skipped)[-1]
        else:
            body = pack_table(self.messages()[skipped:])
        serial = self.serial + skipped if self.serial >= 0 else -1
        rest = Record(self.kind, body, self.count - skipped, self.speaker, serial)
        rest.was_sent = True
        return rest


def of_lines(body: bytes, speaker: bytes = b"") -> Record:
    """`body` is not empty; its last line need not end in LF."""
    return Record(LINES, body, body.count(b"\n") + (body[-1] != 0x0A), speaker)


def of_messages(messages: list[bytes], speaker: bytes = b"") -> Record:
    # Lines are the cheaper form at every later step, so use it when it loses nothing.
    lines = of_lines(b"\n".join([*messages, b""]), speaker)
    if lines.count == len(messages) and b"\r" not in lines.body:
        return lines
    return Record(MESSAGES, pack_table(messages), len(messages), speaker)


def pack_table(items: list[bytes]) -> bytes:
    return b"".join([struct.pack(f">{len(items) + 1}I", len(items), *map(len, items)), *items])


def _table_lengths(body: bytes) -> tuple[int, ...]:
    count = int.from_bytes(body[:4])
    content = len(body) - 4 * (count + 1)
    if content < 0 or sum(lengths := struct.unpack_from(f">{count}I", body, 4)) != content:
        raise ProtocolError("it sent a record whose lengths do not add up")
    return lengths


def _unpack_table(body: bytes) -> list[bytes]:
    lengths = _table_lengths(body)
    content = io.BytesIO(body)
    content.seek(4 * (len(lengths) + 1))
    return list(map(content.read, lengths))


class Assembler:
    """Puts records together from the payloads of DATA frames."""

    __slots__ = ("_buffer",)

    def __init__(self) -> None:
        self._buffer = bytearray()

    def __len__(self) -> int:
        """How much of the next record has arrived."""
        return len(self._buffer)

    def clear(self) -> None:
        self._buffer.clear()

    def feed(self, fragments: list[bytes]) -> Iterator[Record]:
        buffer = self._buffer
        for fragment in fragments:
            buffer += fragment
        while len(buffer) >= _HEADER.size:
            kind, speaker_size, body_size = _HEADER.unpack_from(buffer)
            if body_size > MAX_BODY:
                raise ProtocolError(f"it sent a record of {body_size} bytes")
            start = _HEADER.size + speaker_size
            end = start + body_size
            if len(buffer) < end:
                return
            speaker, body = (
                bytes(buffer[_HEADER.size : start]),
                bytes(memoryview(buffer)[start:end]),
            )
            del buffer[:end]
            yield _checked(kind, body, speaker)


def _checked(kind: int, body: bytes, speaker: bytes) -> Record:
    if kind == LINES and body:
        return of_lines(body, speaker)
    items = len(_table_lengths(body)) if kind in (MESSAGES, PRESENT) else 0
    if kind in (LINES, MESSAGES) and not items:
        raise ProtocolError("it sent a record of no messages")
    return Record(kind, body, items if kind == MESSAGES else 0, speaker)


# The plain members of a room come for the same record one after another.
@functools.lru_cache(maxsize=2)
def as_plain_frames(record: Record) -> bytes:
    """The record as a v3 peer takes it: a MSG for each message, or a DELIVER if it is relayed."""
    if not record.count:
        return b""
    prefix = record.speaker.replace(b"\0", b"?") + b"\0" if record.speaker else b""
    limit = frames.MAX_PAYLOAD - len(prefix)
    texts = record.messages()
    if max(map(len, texts)) > limit:
        texts = [piece for text in texts for piece in _pieces(text, limit)]
    if prefix:
        return frames.frame_each(frames.DELIVER, [prefix + text for text in texts])
    return frames.frame_each(frames.MSG, texts)


def _pieces(text: bytes, limit: int) -> Iterator[bytes]:
    start = 0
    while len(text) - start > limit:
        end = frames.character_boundary(text, start + limit)
        yield text[start:end]
        start = end
    yield text[start:]
