"""What both ends of a copy share."""

import os
import struct
from typing import Final

import xxhash

from ...api.errors import StreamError
from ...api.stream import Stream
from ...core.peer import Peer
from ...runtime.threads import in_thread

SERVICE: Final = "chatterd.copy"
_FINAL: Final = "the copy failed: "  # a reset for this reason is not tried again
OFFER: Final = struct.Struct(">Qq16s")
ANSWER: Final = struct.Struct(">Q16s?")  # and whether that is a whole, earlier copy
START: Final = struct.Struct(">Q")
DIGEST: Final = 16
STEP: Final = 1 << 20
CHECK_STEP: Final = 64 << 20


class CopyError(Exception):
    """The copy cannot go on, and trying again would not help. Both ends raise it."""


def takes_copies(peer: Peer) -> bool:
    """Whether it has said that it takes one whole stream into a file, with a state directory."""
    return peer.once and peer.raw and peer.exactly_once


async def receive_exactly(stream: Stream, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := await stream.receive_some(size - len(data))):
            raise StreamError("the far end stopped in mid-copy")
        data += more
    return data


def _digest_step(fd: int, start: int, stop: int, digest: xxhash.xxh3_128) -> None:
    for offset in range(start, stop, STEP):
        digest.update(os.pread(fd, min(STEP, stop - offset), offset))


async def digest_of(fd: int, start: int, size: int) -> xxhash.xxh3_128:
    digest = xxhash.xxh3_128()
    for offset in range(start, start + size, CHECK_STEP):
        await in_thread(_digest_step, fd, offset, min(offset + CHECK_STEP, start + size), digest)
    return digest


def fail(stream: Stream, why: str) -> CopyError:
    stream.reset(_FINAL + why)
    return CopyError(why)


def raise_if_final(error: StreamError) -> None:
    if str(error).startswith(_FINAL):
        raise CopyError(str(error).removeprefix(_FINAL)) from None
