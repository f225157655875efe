"""Records: the batches in which messages are queued, sent, sent again and handed over.

A record's bytes are encoded once and never change, so any number of outboxes can share it.
Work that is done for each message happens inside one C call, never in a Python loop.
"""

import io
import itertools
import struct
from bisect import bisect_right
from collections.abc import Iterator
from typing import Final

from .frames import ProtocolError, to_bytes

LINES: Final = 1
MESSAGES: Final = 2
END: Final = 3
PRESENT: Final = 4
JOINED: Final = 5
LEFT: Final = 6
TIMED_OUT: Final = 7
EARLIER: Final = 8
SOURCE: Final = 9

MAX_MESSAGE: Final = 16 << 20
MAX_BODY: Final = MAX_MESSAGE + 8
_MAX_COUNT: Final = 1 << 20

# Roughly what Python spends on a record beside its body. Counting it keeps bounds true for a
# stream of tiny records.
OVERHEAD: Final = 256
PER_MESSAGE: Final = 4  # the most that a record adds to each message

_LF: Final = 0x0A  # `in` finds a number far sooner than a bytes object
_CR: Final = 0x0D
_LONG_LINE: Final = 48
_LONG_MESSAGE: Final = 1024

HEADER: Final = struct.Struct(">BBII")
_HEADER_SIZE: Final = HEADER.size
TAG: Final = struct.Struct(">16sQ")
_TAGGED_HEADER: Final = struct.Struct(HEADER.format + TAG.format[1:])


class Record:
    """`count` messages, or with a count of 0 a notice such as the end of input.

    `speaker` is set when a room passes the record on. `origin` and `number` are its tag, which
    names its first message wherever and however often that is sent.
    """

    __slots__ = ("body", "cost", "count", "kind", "number", "origin", "size", "speaker")

    def __init__(self, kind: int, body: bytes = b"", count: int = 0, speaker: bytes = b"") -> None:
        self.kind = kind
        self.body = body
        self.count = count
        self.speaker = speaker
        self.cost = len(body) + OVERHEAD
        self.size = len(body) + len(speaker) + _HEADER_SIZE  # on the wire, without a tag
        self.origin, self.number = b"", 0

    def tag(self, origin: bytes, number: int) -> "Record":
        """For a record that has just been made."""
        self.origin, self.number = origin, number
        return self

    @property
    def header(self) -> bytes:
        return HEADER.pack(self.kind, len(self.speaker), self.count, len(self.body)) + self.speaker

    @property
    def tagged_header(self) -> bytes:
        speaker, size = self.speaker, len(self.body)
        fields = self.kind, len(speaker), self.count, size, self.origin, self.number
        return _TAGGED_HEADER.pack(*fields) + speaker

    def spoken_by(self, speaker: bytes) -> "Record":
        if self.kind == LINES:  # counted anew, so that a false count harms only its sender
            return of_lines(self.body, speaker).tag(self.origin, self.number)
        return Record(self.kind, self.body, self.count, speaker).tag(self.origin, self.number)

    def hollow(self) -> "Record":
        """A stand-in that keeps the record's place in a stream and none of its bytes."""
        return Record(self.kind, b"", self.count, self.speaker)

    def messages(self) -> list[bytes]:
        """Each message; a line comes without its LF or CRLF."""
        if self.kind != LINES:
            return unpack_table(self.body) if self.body else []
        body = self.body.replace(b"\r\n", b"\n") if _CR in self.body else self.body
        lines = body.split(b"\n")
        # The count is the sender's word, since checking it would cost as much as all the rest.
        # So make it true.
        if len(lines) == self.count + 1:
            lines.pop()
        else:
            lines[self.count :] = [b""] * (self.count - len(lines))
        return lines

    def raw(self) -> bytes:
        """Lines exactly as they were given, or each message followed by LF."""
        if self.kind == LINES:
            return self.body
        is_long = len(self.body) > self.count * _LONG_MESSAGE  # so that a view beats a copy
        return b"\n".join([*(_views(self.body) if is_long else self.messages()), b""])

    def after(self, skipped: int) -> "Record":
        """The record without its first `skipped` messages, which a peer has confirmed."""
        if not skipped:
            return self
        if self.kind == LINES:
            body = self.body.split(b"\n", skipped)[-1]
        else:
            body = pack_table(self.messages()[skipped:])
        rest = Record(self.kind, body, self.count - skipped, self.speaker)
        return rest.tag(self.origin, self.number + skipped)

    def before(self, count: int) -> "Record":
        """Its first `count` messages."""
        if count >= self.count:
            return self
        if self.kind == LINES:
            body = self.body[: len(self.body) - len(self.after(count).body)]
        else:
            body = pack_table(self.messages()[:count])
        return Record(self.kind, body, count, self.speaker).tag(self.origin, self.number)

    def pieces(self, size: int) -> list["Record"]:
        """The same messages, in records of about `size` bytes."""
        if self.count < 2:
            return [self]
        if self.kind == LINES:
            pieces = [of_lines(run, self.speaker) for run in runs_of_lines(self.body, size)]
        else:
            runs = runs_of_messages(self.messages(), size)
            pieces = [Record(MESSAGES, pack_table(run), len(run), self.speaker) for run in runs]
        numbers = itertools.accumulate((each.count for each in pieces), initial=self.number)
        return list(map(Record.tag, pieces, itertools.repeat(self.origin), numbers))


def runs_of_lines(data: bytes, size: int) -> Iterator[bytes]:
    """Cut at the first line end behind each `size` bytes."""
    start = 0
    while start < len(data):
        stop = data.find(b"\n", start + size) + 1 or len(data)
        yield data[start:stop]
        start = stop


def runs_of_messages(messages: list[bytes], size: int) -> Iterator[list[bytes]]:
    """Runs of at most `size` bytes, or of one message."""
    ends = list(itertools.accumulate(map(len, messages), initial=0))
    start = 0
    while start < len(messages):
        stop = bisect_right(ends, ends[start] + size, start + 2) - 1
        stop = min(stop, start + size // PER_MESSAGE)
        yield messages[start:stop]
        start = stop


def of_lines(body: bytes, speaker: bytes = b"") -> Record:
    """`body` is not empty; its last line need not end in LF."""
    if body.find(b"\n", 0, _LONG_LINE) < 0:  # replace leaps from LF to LF, where count walks
        ends = len(body) - len(body.replace(b"\n", b""))
    else:
        ends = body.count(b"\n")
    return Record(LINES, body, ends + (body[-1] != _LF), speaker)


def of_messages(messages: list[bytes], speaker: bytes = b"") -> Record:
    # For short messages, lines are the cheaper form at every step. Use it when it loses nothing.
    if len(first := messages[0]) < _LONG_MESSAGE:
        if len(messages) > 1:
            lines = of_lines(b"\n".join([*messages, b""]), speaker)
            if lines.count == len(messages) and _CR not in lines.body:
                return lines
        elif _LF not in first and _CR not in first:
            return Record(LINES, first + b"\n", 1, speaker)
    return Record(MESSAGES, pack_table(messages), len(messages), speaker)


def naming(origin: bytes, source: str) -> Record:
    """The notice that the following records of that origin are lines of a followed file."""
    return Record(SOURCE, origin + to_bytes(source))


def joined(run: list[Record]) -> Record:
    """For records that each `follows` the last."""
    first, count = run[0], sum(each.count for each in run)
    if first.kind == LINES:
        body = b"".join([each.body for each in run])
    else:
        body = pack_table([message for each in run for message in each.messages()])
    return Record(first.kind, body, count, first.speaker).tag(first.origin, first.number)


def follows(record: Record, last: Record) -> bool:
    is_next = (record.origin, record.number) == (last.origin, last.number + last.count)
    return is_next and record.kind == last.kind and (last.kind != LINES or last.body[-1] == _LF)


def pack_table(items: list[bytes]) -> bytes:
    return b"".join([struct.pack(f">{len(items) + 1}I", len(items), *map(len, items)), *items])


def _table_lengths(body: bytes) -> tuple[int, ...]:
    count = int.from_bytes(body[:4])
    content = len(body) - 4 * (count + 1)
    if content < 0 or sum(lengths := struct.unpack_from(f">{count}I", body, 4)) != content:
        raise ProtocolError("it sent a record whose lengths do not add up")
    return lengths


def unpack_table(body: bytes) -> list[bytes]:
    lengths = _table_lengths(body)
    content = io.BytesIO(body)
    content.seek(4 * (len(lengths) + 1))
    return list(map(content.read, lengths))


def _views(body: bytes) -> list[memoryview]:
    lengths, whole = _table_lengths(body), memoryview(body)
    ends = itertools.accumulate(lengths, initial=4 * (len(lengths) + 1))
    return [whole[start:stop] for start, stop in itertools.pairwise(ends)]


def checked(record: Record) -> Record:
    """For a record from a peer. Raises ProtocolError."""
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
    if record.number >> 62:
        raise ProtocolError("it sent a record beyond any real numbering")
    if not is_sound or record.count > _MAX_COUNT:
        raise ProtocolError("it sent a record with an impossible count")
    return record
