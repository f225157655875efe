"""The v3 framing: "CH", a version, a type, a big-endian u16 length, and the payload."""

import functools
import io
import itertools
import struct
from collections.abc import Iterator
from typing import Any, Final, Protocol

JOIN: Final = 0x01
MSG: Final = 0x02
DELIVER: Final = 0x03
WELCOME: Final = 0x04
PING: Final = 0x05
# v3 reserves the rest, so plain peers skip these.
GREETING: Final = 0x51
RESUME: Final = 0x52
START: Final = 0x53
DATA: Final = 0x54
CONFIRM: Final = 0x55
BYE: Final = 0x56
REFUSE: Final = 0x57
OPEN: Final = 0x58
SELECT: Final = 0x59
STATUS: Final = 0x5A
RESET: Final = 0x5B
ROLL: Final = 0x5C
PACKED: Final = 0x5D
HOLDING: Final = 0x5E

_TYPE_NAMES: Final = {
    **dict(enumerate(["JOIN", "MSG", "DELIVER", "WELCOME", "PING"], JOIN)),
    **dict(
        enumerate(["GREETING", "RESUME", "START", "DATA", "CONFIRM", "BYE", "REFUSE"], GREETING)
    ),
    **dict(enumerate(["OPEN", "SELECT", "STATUS", "RESET", "ROLL", "PACKED", "HOLDING"], OPEN)),
}

MAX_PAYLOAD: Final = 0xFFFF
MAX_NAME: Final = 0xFF

# Magic, version and type are read as one number, so a run of like frames costs one comparison each.
_HEADER: Final = struct.Struct(">IH")
_PREFIX: Final = int.from_bytes(b"CH\x01\x00")
_DATA_PREFIX: Final = _PREFIX | DATA
_LONG_RUN: Final = 8
# A view costs more than copying this much, and keeps the whole read alive.
_VIEW_FROM: Final = 16 << 10

Piece = bytes | memoryview


class ProtocolError(Exception):
    """The peer broke the protocol. Only its connection ends."""


def frame(kind: int, payload: bytes = b"") -> bytes:
    return _HEADER.pack(_PREFIX | kind, len(payload)) + payload


def frame_each(kind: int, payloads: list[bytes]) -> bytes:
    pack, prefix = _HEADER.pack, _PREFIX | kind
    return b"".join([pack(prefix, len(payload)) + payload for payload in payloads])


def frame_data(pieces: list[Piece], size: int, *, after: bytes) -> list[Piece]:
    """`after`, then as many DATA frames as the `size` bytes in `pieces` need, without a copy."""
    if size <= MAX_PAYLOAD:
        whole = [after, _HEADER.pack(_DATA_PREFIX, size), *pieces]
        return whole if size >= _VIEW_FROM else [b"".join(whole)]
    parts: list[Piece] = [after]
    due = 0  # to the current frame
    for piece in pieces:
        while len(piece) > due:
            piece = memoryview(piece)
            parts.append(piece[:due])
            piece, size = piece[due:], size - due
            due = min(size, MAX_PAYLOAD)
            parts.append(_HEADER.pack(_DATA_PREFIX, due))
        parts.append(piece)
        due, size = due - len(piece), size - len(piece)
    return parts


class Framer(Protocol):
    def __call__(self, pieces: list[Piece], size: int, *, after: bytes) -> list[Piece]: ...


def type_name(kind: int) -> str:
    return _TYPE_NAMES.get(kind, f"type {kind:02X}")


def to_bytes(text: str) -> bytes:
    """UTF-8. Bytes that Python could not decode, in argv or in a peer's name, come back as is."""
    return text.encode(errors="surrogateescape")


def to_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def character_boundary(text: bytes, limit: int) -> int:
    """The last place up to `limit` at which `text` can be cut without tearing a UTF-8 character."""
    for cut in range(limit, limit - 4, -1):
        if cut >= len(text) or text[cut] & 0xC0 != 0x80:
            return cut
    return limit


def check_name(name: str) -> str:
    if not 0 < (size := len(to_bytes(name))) <= MAX_NAME:
        problem = f"too long ({size} bytes)" if size else "empty"
        raise ValueError(f"the name is {problem}: it must be 1 to {MAX_NAME} bytes")
    return name


def clip_name(name: bytes) -> bytes:
    return name[: character_boundary(name, MAX_NAME)]


class Decoder:
    """Finds the frames in a byte stream, however it is split.

    It holds at most one unfinished frame. DATA is the exception: its payload is passed on as it
    arrives, so that a connection which dies within a frame has still made progress.
    """

    __slots__ = ("_data_due", "_unfinished")

    def __init__(self) -> None:
        self._unfinished = b""
        self._data_due = 0

    @property
    def is_between_frames(self) -> bool:
        return not (self._unfinished or self._data_due)

    def feed(self, data: bytes) -> Iterator[tuple[int, list[Any]]]:
        """Yield each run of frames of one type as (type, payloads).

        Payloads are bytes, but a long one of DATA is a view of `data`.

        Raises ProtocolError at a bad header, once all that came before it has been yielded.
        """
        if self._unfinished:
            data = self._unfinished + data
        size, position, current = len(data), 0, _DATA_PREFIX
        run: list[Any] = []
        if self._data_due:
            position = min(self._data_due, size)
            self._data_due -= position
            run += [_fragment(data, 0, position)] if position else []
        unpack = _HEADER.unpack_from
        while (start := position + 6) <= size:
            prefix, length = unpack(data, position)
            if prefix != current:
                if run:
                    yield current & 0xFF, run
                if prefix & ~0xFF != _PREFIX:
                    raise ProtocolError(_diagnose(data[position:start]))
                current, run = prefix, []
            position = start + length
            if position > size:
                if current != _DATA_PREFIX:
                    position = start - 6
                    break
                self._data_due = position - size
            if length >= _VIEW_FROM and current == _DATA_PREFIX:
                run.append(_fragment(data, start, min(position, size)))
                continue
            run.append(data[start:position])
            if len(run) == _LONG_RUN and current == _PREFIX | MSG:
                position = _read_short_messages(data, position, run)
        self._unfinished = data[position:]
        if run:
            yield current & 0xFF, run


def _fragment(data: bytes, start: int, stop: int) -> Piece:
    return (memoryview(data) if stop - start >= _VIEW_FROM else data)[start:stop]


def _read_short_messages(data: bytes, position: int, run: list[bytes]) -> int:
    """Extend `run` by what the decoder's loop would, but all in C. Returns the new position."""
    stream = io.BytesIO(data)
    stream.seek(position)
    headers = map(stream.read, itertools.repeat(_HEADER.size))
    before = len(run)
    try:
        run.extend(map(stream.read, map(_short_message_sizes().__getitem__, headers)))
    except KeyError as other_header:
        position = stream.tell() - len(other_header.args[0])
    if position == len(data) and len(run) > before:  # the last one may be cut short
        position -= _HEADER.size + len(run.pop())
    return position


@functools.cache
def _short_message_sizes() -> dict[bytes, int]:
    return {_HEADER.pack(_PREFIX | MSG, size): size for size in range(1024)}


def _diagnose(header: bytes) -> str:
    if header.startswith(b"CH"):
        return f"it speaks version {header[2]} of the wire format, not 1"
    if header.startswith((b"\x15\x03", b"\x16\x03")):
        return "it speaks TLS and we speak plaintext: both ends need the same key"
    return f"it is not a chatterd peer (it sent {header!r})"
