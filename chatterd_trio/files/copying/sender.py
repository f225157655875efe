"""The end of a copy that has the file."""

import os
from typing import Final

import trio
import xxhash

from ...api.endpoint import Endpoint
from ...api.errors import StreamError
from ...api.stream import Stream
from ...core.peer import Peer
from ...runtime.threads import in_thread
from .exchange import (
    ANSWER,
    OFFER,
    SERVICE,
    START,
    STEP,
    digest_of,
    fail,
    raise_if_final,
    receive_exactly,
)

_HEAD: Final = 64 << 10
_RETRY: Final = 0.1


async def send_copy(endpoint: Endpoint, fd: int, *, to: Peer | None = None) -> None:
    """Copy a regular file, from its current offset on, to a peer with a `CopyReceiver`.

    It returns when the peer has all of it on disk, with the same checksum. It goes on through
    restarts of the peer, and a later call goes on from where this one was cancelled or killed.
    Raises CopyError, or StreamError if the peer has left for good.
    """
    start, status = os.lseek(fd, 0, os.SEEK_CUR), os.fstat(fd)
    while True:
        async with await endpoint.open_stream(SERVICE, to=to, compress=True) as stream:
            try:
                return await _send(stream, fd, start, status)
            except StreamError as error:
                raise_if_final(error)
            except OSError as error:
                raise fail(stream, f"the input cannot be read: {error.strerror}") from None
        await trio.sleep(_RETRY)


async def _send(stream: Stream, fd: int, start: int, status: os.stat_result) -> None:
    size = max(status.st_size - start, 0)
    head = await digest_of(fd, start, min(size, _HEAD))
    await stream.send_all(OFFER.pack(size, status.st_mtime_ns, head.digest()))
    done, theirs, is_whole = ANSWER.unpack(await receive_exactly(stream, ANSWER.size))
    if (digest := await digest_of(fd, start, min(done, size))).digest() != theirs:
        if not is_whole:
            raise fail(stream, "the input has changed: delete the output to start again")
        done, digest = 0, xxhash.xxh3_128()
    await stream.send_all(START.pack(done))

    def read() -> bytes:
        digest.update(data := os.pread(fd, min(STEP, size - done), start + done))
        return data

    while done < size and (data := await in_thread(read)):
        await stream.send_all(data)
        done += len(data)
    now = os.fstat(fd)
    if done < size or (now.st_size, now.st_mtime_ns) != (status.st_size, status.st_mtime_ns):
        raise fail(stream, "the input changed meanwhile: delete the output to start again")
    await stream.send_all(digest.digest())
    await receive_exactly(stream, 1)
