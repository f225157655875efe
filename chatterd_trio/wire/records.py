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
_MAX_COUNT: Final = 1 << 20

# Roughly what Python spends on a record beside its body. Counting it keeps bounds true for a
# stream of tiny records.
OVERHEAD: Final = 256

_LONG_LINE: Final = 48
_LONG_MESSAGE: Final = 1024
_TINY_FRAGMENT: Final = 1024

_HEADER: Final = struct.Struct(">BBII")


class Record:
    """`count` messages, or with a count of 0 a notice such as the end of input.

    `speaker` is set when a room passes the record on. `serial` is the first message's number among
    a listener's broadcasts, or -1; it does not travel.
    """

    __slots__ = ("body", "cost", "count", "header", "kind", "serial", "size", "speaker", "was_sent")

    def __init__(
        self, kind: int, body: bytes = b"", count: int = 0, speaker: bytes = b"", serial: int = -1
    ) -> None:
        self.kind = kind
        self.body = body
        self.count = count
        self.speaker = speaker
        self.serial = serial
        self.header = _HEADER.pack(kind, len(speaker), count, len(body)) + speaker
        self.size = len(self.header) + len(body)  # on the wire
        self.cost = len(body) + OVERHEAD
        self.was_sent = False

    @property
    def is_private(self) -> bool:
        """Whether it holds messages for one peer only."""
        return self.serial < 0 and self.count > 0 and not self.speaker

    def spoken_by(self, speaker: bytes) -> "Record":
        if self.kind == LINES:  # counted anew, so that a false count harms only its sender
            return of_lines(self.body, speaker)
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
        # The count is the sender's word, since checking it would cost as much as all the rest.
        # So make it true.
        lines[self.count :] = [b""] * (self.count - len(lines))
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
    if body.find(b"\n", 0, _LONG_LINE) < 0:  # replace leaps from LF to LF, where count walks
        ends = len(body) - len(body.replace(b"\n", b""))
    else:
        ends = body.count(b"\n")
    return Record(LINES, body, ends + (body[-1] != 0x0A), speaker)


def of_messages(messages: list[bytes], speaker: bytes = b"") -> Record:
    # For short messages, lines are the cheaper form at every step. Use it when it loses nothing.
    if len(messages[0]) < _LONG_MESSAGE:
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
    """Puts records together from the payloads of DATA frames, copying each body once."""

    __slots__ = ("_fragments", "_needed", "size")

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._fragments: list[bytes] = []
        self._needed = _HEADER.size  # for the next step: the header, and then the whole record
        self.size = 0  # how much of the next record has arrived

    def feed(self, fragments: list[bytes]) -> Iterator[Record]:
        for fragment in fragments:
            held = self._fragments
            self.size += len(fragment)
            if held and len(held[-1]) < _TINY_FRAGMENT:  # which keeps the header in one piece, too
                fragment = held.pop() + fragment
            held.append(fragment)
            if self.size >= self._needed:
                yield from self._take_whole()

    def _take_whole(self) -> Iterator[Record]:
        """Each record ends within the last fragment, or it would have been taken before."""
        *earlier, last = self._fragments
        position = 0  # of the next record in `last`, unless it began earlier
        while self.size >= _HEADER.size:
            first = earlier[0] if earlier else last
            kind, speaker_size, count, body_size = _HEADER.unpack_from(first, position)
            if body_size > MAX_BODY:
                raise ProtocolError(f"it sent a record of {body_size} bytes")
            start = position + _HEADER.size + speaker_size
            self._needed = start + body_size - position
            if self.size < self._needed:
                break
            speaker = first[position + _HEADER.size : start]
            self.size -= self._needed
            position = len(last) - self.size
            if earlier:
                body = b"".join(
                    [memoryview(first)[start:], *earlier[1:], memoryview(last)[:position]]
                )
            else:
                body = last[start:position]
            earlier, self._needed = [], _HEADER.size
            yield _checked(Record(kind, body, count, speaker))
        self._fragments = [*earlier, last[position:]] if self.size else []


def _checked(record: Record) -> Record:
    if record.kind == LINES:
        is_sound = 0 < record.count <= len(record.body)
        if len(record.body) > _MAX_COUNT:  # or it could not hold too many
            is_sound = record.count == of_lines(record.body).count
    elif record.kind == MESSAGES:
        is_sound = 0 < record.count == len(_table_lengths(record.body))
    else:
        is_sound = not record.count
        if record.kind == PRESENT:
            _table_lengths(record.body)
    if not is_sound or record.count > _MAX_COUNT:
        raise ProtocolError("it sent a record with an impossible count")
    return record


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
