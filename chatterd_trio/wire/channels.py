"""The payloads of OPEN, SELECT, STATUS, RESET and ROLL.

A side calls the channels that it has opened 1, 2, 3 and those of its peer -1, -2, -3. A frame has
its sender's number, so each parser here turns the sign.
"""

import enum
import struct
from typing import Final, NamedTuple

from . import frames
from .control import unpack
from .frames import ProtocolError, to_bytes, to_text

FIRST_CREDIT: Final = 32 << 10  # each way, without a word

# The flags of a STATUS.
ENDED: Final = 1  # all of our bytes have been sent
HAS_ALL: Final = 2  # we have dealt with all of yours
STOPPED: Final = 4  # we read no more of yours
OVER: Final = 8  # and we have heard that you have dealt with all of ours

LONGEST_TEXT: Final = 1024
_NUMBER: Final = struct.Struct(">q")
_OPEN: Final = struct.Struct(">qB16sQ")
_STATUS: Final = struct.Struct(">qQQQQB")


class ChannelKind(enum.IntEnum):
    """What a channel carries."""

    STREAM = 1  # bytes both ways, to the service of that name
    LINES = 2  # from the source of that name
    REQUESTS = 3  # and their answers back
    CANCEL = 4  # nothing: its opening says that nobody waits for the request of that number


_KINDS: Final = {kind.value: kind for kind in ChannelKind}


class Opening(NamedTuple):
    kind: ChannelKind
    name: str = ""
    origin: bytes = b""
    number: int = 0  # of the first line or request


class Status(NamedTuple):
    received: int
    granted: int
    returned: int  # of the credit that we were granted on this connection
    lines: int  # that we have dealt with
    flags: int


def encode_open(channel: int, opening: Opening) -> bytes:
    fields = _OPEN.pack(channel, opening.kind, opening.origin, opening.number)
    return frames.frame(frames.OPEN, fields + to_bytes(opening.name))


def parse_open(payload: bytes) -> tuple[int, Opening | None]:
    """None is a kind of channel that we do not know."""
    channel, kind, origin, number = unpack(_OPEN, payload, "OPEN")
    if len(name := payload[_OPEN.size :]) > LONGEST_TEXT or number >> 62:
        raise ProtocolError("it sent an impossible OPEN")
    known = _KINDS.get(kind)
    return -channel, Opening(known, to_text(name), origin, number) if known else None


def encode_number(kind: int, channel: int) -> bytes:
    """A SELECT or a ROLL."""
    return frames.frame(kind, _NUMBER.pack(channel))


def parse_number(payload: bytes) -> int:
    return -int(unpack(_NUMBER, payload, "channel number")[0])


def encode_status(channel: int, status: Status) -> bytes:
    return frames.frame(frames.STATUS, _STATUS.pack(channel, *status))


def parse_status(payload: bytes) -> tuple[int, Status]:
    channel, *fields = unpack(_STATUS, payload, "STATUS")
    return -channel, Status(*fields)


def encode_reset(channel: int, reason: str) -> bytes:
    return frames.frame(frames.RESET, _NUMBER.pack(channel) + to_bytes(reason)[:LONGEST_TEXT])


def parse_reset(payload: bytes) -> tuple[int, str]:
    return parse_number(payload), to_text(payload[_NUMBER.size :][:LONGEST_TEXT])


def check_channel_name(name: str, what: str) -> None:
    if not (isinstance(name, str) and 0 < len(to_bytes(name)) <= LONGEST_TEXT):
        raise ValueError(f"{what} must be text of 1 to {LONGEST_TEXT} bytes, not {name!r}")
