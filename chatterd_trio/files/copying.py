"""One big file, copied on a stream of its own, so that it goes on after either end has restarted.

sender                                  receiver
the offer: size, time, first bytes ──▶
                                   ◀──  how much it has on disk, and the checksum of that
where it starts: there, or at 0    ──▶
the rest, and the whole's checksum ──▶
                                   ◀──  one byte, when all is on disk and the checksums agree
"""

import contextlib
import math
import os
import struct
from typing import Final

import trio
import xxhash

from ..api.endpoint import Endpoint
from ..api.errors import StreamError
from ..api.stream import Stream
from ..core.peer import Peer
from ..runtime.threads import in_thread
from ..store.folders import make_folder, sync_folder
from .paths import PathTemplate

_SERVICE: Final = "chatterd.copy"
_GROUP: Final = "copy"
_FINAL: Final = "the copy failed: "  # a reset for this reason is not tried again
_OFFER: Final = struct.Struct(">Qq16s")
_ANSWER: Final = struct.Struct(">Q16s?")  # and whether that is a whole, earlier copy
_START: Final = struct.Struct(">Q")
_DIGEST: Final = 16
_HEAD: Final = 64 << 10
_STEP: Final = 1 << 20
_CHECK_STEP: Final = 64 << 20
_SYNC_PERIOD: Final = 0.5
_RETRY: Final = 0.1


class CopyError(Exception):
    """The copy cannot go on, and trying again would not help. Both ends raise it."""


def takes_copies(peer: Peer) -> bool:
    """Whether it has said that it takes one whole stream into a file, with a state directory."""
    return peer.once and peer.raw and peer.exactly_once


async def _receive_exactly(stream: Stream, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := await stream.receive_some(size - len(data))):
            raise StreamError("the far end stopped in mid-copy")
        data += more
    return data


def _digest_step(fd: int, start: int, stop: int, digest: xxhash.xxh3_128) -> None:
    for offset in range(start, stop, _STEP):
        digest.update(os.pread(fd, min(_STEP, stop - offset), offset))


async def _digest_of(fd: int, start: int, size: int) -> xxhash.xxh3_128:
    digest = xxhash.xxh3_128()
    for offset in range(start, start + size, _CHECK_STEP):
        await in_thread(_digest_step, fd, offset, min(offset + _CHECK_STEP, start + size), digest)
    return digest


def _fail(stream: Stream, why: str) -> CopyError:
    stream.reset(_FINAL + why)
    return CopyError(why)


def _raise_if_final(error: StreamError) -> None:
    if str(error).startswith(_FINAL):
        raise CopyError(str(error).removeprefix(_FINAL)) from None


# Sending


async def send_copy(endpoint: Endpoint, fd: int, *, to: Peer | None = None) -> None:
    """Copy a regular file, from its current offset on, to a peer with a `CopyReceiver`.

    It returns when the peer has all of it on disk, with the same checksum. It goes on through
    restarts of the peer, and a later call goes on from where this one was cancelled or killed.
    Raises CopyError, or StreamError if the peer has left for good.
    """
    start, status = os.lseek(fd, 0, os.SEEK_CUR), os.fstat(fd)
    while True:
        async with await endpoint.open_stream(_SERVICE, to=to) as stream:
            try:
                return await _send(stream, fd, start, status)
            except StreamError as error:
                _raise_if_final(error)
            except OSError as error:
                raise _fail(stream, f"the input cannot be read: {error.strerror}") from None
        await trio.sleep(_RETRY)


async def _send(stream: Stream, fd: int, start: int, status: os.stat_result) -> None:
    size = max(status.st_size - start, 0)
    head = await _digest_of(fd, start, min(size, _HEAD))
    await stream.send_all(_OFFER.pack(size, status.st_mtime_ns, head.digest()))
    done, theirs, is_whole = _ANSWER.unpack(await _receive_exactly(stream, _ANSWER.size))
    if (digest := await _digest_of(fd, start, min(done, size))).digest() != theirs:
        if not is_whole:
            raise _fail(stream, "the input has changed: delete the output to start again")
        done, digest = 0, xxhash.xxh3_128()
    await stream.send_all(_START.pack(done))

    def read() -> bytes:
        digest.update(data := os.pread(fd, min(_STEP, size - done), start + done))
        return data

    while done < size and (data := await in_thread(read)):
        await stream.send_all(data)
        done += len(data)
    now = os.fstat(fd)
    if done < size or (now.st_size, now.st_mtime_ns) != (status.st_size, status.st_mtime_ns):
        raise _fail(stream, "the input changed meanwhile: delete the output to start again")
    await stream.send_all(digest.digest())
    await _receive_exactly(stream, 1)


# Receiving


class CopyReceiver:
    """Takes one file from a peer's `send_copy`. `template` is as for `open_writer`.

    The endpoint's state directory keeps the progress, so that a later one goes on from there, or
    finds that all is done. `is_whole` and `error` say how it ended, also after a cancellation.
    """

    def __init__(self, endpoint: Endpoint, template: str | os.PathLike[str]) -> None:
        if endpoint.spool is None:
            raise ValueError("a copy needs an endpoint with a state directory")
        self._endpoint = endpoint
        self._spool = endpoint.spool
        self._template = PathTemplate(template)
        self._latest = trio.CancelScope()
        self._one_at_a_time = trio.Lock()
        self._is_over = trio.Event()
        self.is_whole = False
        self.error: CopyError | None = None

    async def run(self) -> None:
        """Returns when all is on disk, with the sender's checksum. Raises CopyError."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._endpoint.serve_streams, _SERVICE, self._serve)
            await self._is_over.wait()
            nursery.cancel_scope.cancel()
        if self.error is not None:
            raise self.error

    async def _serve(self, stream: Stream) -> None:
        self._latest.cancel()  # its sender has been killed, and may not have timed out yet
        path = self._template.path(stream.peer.name, None)
        with trio.CancelScope() as self._latest:
            try:
                async with self._one_at_a_time:
                    await self._receive_or_fail(stream, path)
                self.is_whole = True
                with contextlib.suppress(StreamError):
                    await stream.send_all(b"\1")
                    await stream.aclose()
            except CopyError as error:
                self.error = error
            self._is_over.set()

    async def _receive_or_fail(self, stream: Stream, path: bytes) -> None:
        try:
            offer = await _receive_exactly(stream, _OFFER.size)
            with contextlib.ExitStack() as stack:
                stack.callback(os.close, fd := await in_thread(_open, path))
                await self._receive(stream, offer, fd, os.fsdecode(path))
        except StreamError as error:
            _raise_if_final(error)
            raise
        except OSError as error:
            raise _fail(stream, f"cannot write to {os.fsdecode(path)}: {error.strerror}") from None

    async def _receive(self, stream: Stream, offer: bytes, fd: int, path: str) -> None:
        size = _OFFER.unpack(offer)[0]
        earlier, done, noted, is_whole = self._spool.bookmarks(_GROUP).get(path, ("", 0, "", False))
        is_same = earlier == offer.hex()
        digest = await _digest_of(fd, 0, done if is_same or not is_whole else 0)
        if digest.hexdigest() != noted:  # it is new, or the output is not what we left
            done, digest, is_whole = 0, xxhash.xxh3_128(), False
        elif done and not is_same:
            if not is_whole:
                raise _fail(stream, f"the input has changed: delete {path} to start again")
            done, digest = 0, xxhash.xxh3_128()
        await stream.send_all(_ANSWER.pack(done, digest.digest(), is_whole))
        if _START.unpack(await _receive_exactly(stream, _START.size))[0] != done:
            done, digest = 0, xxhash.xxh3_128()

        def write(data: bytes) -> None:
            digest.update(data)
            written = 0
            while written < len(data):
                written += os.pwrite(fd, memoryview(data)[written:], done + written)

        async def sync(*, is_whole: bool = False) -> None:
            await in_thread(os.fdatasync, fd)
            self._spool.bookmark(_GROUP, path, (offer.hex(), done, digest.hexdigest(), is_whole))

        if os.fstat(fd).st_size != done:
            await in_thread(os.ftruncate, fd, done)
        sync_at = -math.inf
        try:
            while done < size:
                if not (data := await stream.receive_some(min(size - done, _CHECK_STEP))):
                    raise StreamError("the far end stopped in mid-copy")
                await in_thread(write, data)
                done += len(data)
                if trio.current_time() >= sync_at:
                    await sync()
                    sync_at = trio.current_time() + _SYNC_PERIOD
            theirs = await _receive_exactly(stream, _DIGEST)
        except (trio.Cancelled, StreamError):
            with trio.CancelScope(shield=True):
                await sync()
            raise
        if theirs != digest.digest():
            self._spool.bookmark(_GROUP, path, None)
            raise _fail(stream, "the checksums differ: the next run starts again")
        if self._endpoint.statistics().messages_received:
            raise _fail(stream, "messages came beside it, and one output cannot hold both")
        now = await in_thread(os.stat, path)
        if (now.st_ino, now.st_size) != (os.fstat(fd).st_ino, size):
            raise _fail(stream, f"{path} was changed while it was being written")
        await sync(is_whole=True)
        await self._spool.sync()


def _open(path: bytes) -> int:
    make_folder(folder := os.path.dirname(path))
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    sync_folder(folder)
    return fd
