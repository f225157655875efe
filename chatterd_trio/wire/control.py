"""The payloads of GREETING, RESUME, START, HOLDING and CONFIRM.

Parsers ignore trailing bytes, which is where a later version adds its fields.
"""

import enum
import functools
import struct
from collections.abc import Callable
from typing import Any, Final, NamedTuple, Self

from . import frames
from .frames import ProtocolError

ID_SIZE: Final = 16
NO_SECRET: Final = bytes(ID_SIZE)

# The signature tells a greeting from another program's use of the same reserved type.
_SIGNATURE: Final = b"trio"
_VERSION: Final = 1

_GREETING: Final = struct.Struct(">4sB16sI")
_LINEAGE: Final = struct.Struct(">16sQ")
_WISHES: Final = struct.Struct(">II")
_RESUME: Final = struct.Struct(">16s16sQQQIQI")
_START: Final = struct.Struct(">QQI?")
_HOLDING: Final = struct.Struct(">QQ")
_CONFIRM: Final = struct.Struct(">QQQQQQQ")


def unpack(layout: struct.Struct, payload: bytes, name: str) -> tuple[Any, ...]:
    if len(payload) < layout.size:
        raise ProtocolError(f"it sent a {name} of {len(payload)} bytes, not {layout.size}")
    return layout.unpack_from(payload)


class Feature(enum.IntFlag):
    """What a side says of itself."""

    NONE = 0
    ONCE = 1  # it takes one whole stream, from its start to its END
    WILL_FINISH = 2  # it has an input, and will send END behind it
    RAW = 4  # it passes bytes on as they come, so a line may reach it in parts
    TAGS = 8  # its records say which messages they hold
    CHANNELS = 16  # it has channels beside that of the messages
    EXACTLY_ONCE = 32  # it records what it has dealt with together with its output
    GUEST = 64  # it is sent no messages, and is nobody's heir or elder
    UNPACKS = 128  # it takes PACKED frames
    WANTS_PACKED = 256  # both sides are to send them
    GRANTS = 512  # as a listener, it takes the pulse of a connector that is METERED
    METERED = 1024  # it asks that its own heartbeat and timeout hold at both ends
    REPORTS = 2048  # it takes HOLDING frames
    HISTORY = 4096  # as a room, it tells a newcomer what was said earlier
    WANTS_HISTORY = 8192


class Lineage(NamedTuple):
    """The processes that have used one state directory, and which of them this is."""

    id: bytes
    run: int
    process: bytes = b""  # the id in its greeting


class Greeting(NamedTuple):
    id: bytes
    timeout_ms: int
    features: Feature = Feature.NONE
    lineage: Lineage | None = None
    heartbeat_ms: int = 0  # given with METERED
    history: int = 0  # messages, given with WANTS_HISTORY

    def encode(self) -> bytes:
        timeout_ms = min(self.timeout_ms, 0xFFFF_FFFF)
        payload = _GREETING.pack(_SIGNATURE, _VERSION, self.id, timeout_ms)
        rest = _LINEAGE.pack(*self.lineage[:2]) if self.lineage else b""
        if self.features & (Feature.METERED | Feature.WANTS_HISTORY):
            rest = rest.ljust(_LINEAGE.size, b"\0") + _u32(self.heartbeat_ms)
        if Feature.WANTS_HISTORY in self.features:
            rest += _u32(self.history)
        return frames.frame(frames.GREETING, payload + self.features.to_bytes(4) + rest)

    @classmethod
    def parse(cls, payload: bytes) -> Self | None:
        """None if the payload is not meant as a greeting."""
        if not payload.startswith(_SIGNATURE):
            return None
        _, _, peer_id, timeout_ms = unpack(_GREETING, payload, "GREETING")
        features = int.from_bytes(payload[_GREETING.size :][:4].ljust(4, b"\0"))
        rest, lineage = payload[_GREETING.size + 4 :], None
        if len(rest) >= _LINEAGE.size and not rest.startswith(NO_SECRET):
            lineage = Lineage._make((*_LINEAGE.unpack_from(rest), peer_id))
        wishes = _WISHES.unpack_from(rest[_LINEAGE.size :].ljust(_WISHES.size, b"\0"))
        return cls(peer_id, timeout_ms, Feature(features & sum(Feature)), lineage, *wishes)


def _u32(number: int) -> bytes:
    return min(number, 0xFFFF_FFFF).to_bytes(4)


class Resume(NamedTuple):
    """Who we are on this link, and where we stand in the other side's stream."""

    secret: bytes
    echo: bytes  # the other side's secret, if the position below is one in its stream
    attempt: int
    records: int
    messages: int
    partial: int
    confirmed: int
    credit: int

    def encode(self) -> bytes:
        return frames.frame(frames.RESUME, _RESUME.pack(*self))

    @classmethod
    def parse(cls, payload: bytes) -> Self:
        return cls(*unpack(_RESUME, payload, "RESUME"))


class Start(NamedTuple):
    """The place in our stream of the next DATA byte."""

    records: int
    messages: int
    partial: int
    fresh: bool  # unrelated to any place the receiver knew, so a jump is not a gap

    def encode(self) -> bytes:
        return frames.frame(frames.START, _START.pack(*self))

    @classmethod
    def parse(cls, payload: bytes) -> Self:
        start = cls(*unpack(_START, payload, "START"))
        if max(start.records, start.messages) >> 63:  # counting on from there must fit a u64
            raise ProtocolError("it sent a START beyond any real stream")
        return start


class Holding(NamedTuple):
    """The messages that a side has for the other, unconfirmed, and the age of the oldest."""

    messages: int
    age_ms: int

    def encode(self) -> bytes:
        return frames.frame(frames.HOLDING, _HOLDING.pack(*self))

    @classmethod
    def parse(cls, payload: bytes) -> Self:
        return cls(*unpack(_HOLDING, payload, "HOLDING"))


# There is a CONFIRM beside every message, so its fields are a plain tuple: records, confirmed,
# arrived, limit, want, stamp and echo.
encode_confirm: Final[Callable[..., bytes]] = functools.partial(
    struct.Struct(f">6s{_CONFIRM.format[1:]}").pack,
    frames.frame(frames.CONFIRM, bytes(_CONFIRM.size))[:6],
)


def parse_confirm(payload: bytes) -> tuple[int, ...]:
    if len(payload) == _CONFIRM.size:
        return _CONFIRM.unpack(payload)
    return unpack(_CONFIRM, payload, "CONFIRM")
