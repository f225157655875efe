"""The end of a copy that writes the file, and remembers how far it has got."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Final

import trio
import xxhash

from ...api.endpoint import Endpoint
from ...api.errors import StreamError
from ...api.stream import Stream
from ...runtime.nurseries import plain_nursery
from ...runtime.threads import in_thread
from ...store.folders import make_folder, sync_folder
from ..paths import PathTemplate
from .exchange import (
    ANSWER,
    CHECK_STEP,
    DIGEST,
    OFFER,
    SERVICE,
    START,
    CopyError,
    digest_of,
    fail,
    raise_if_final,
    receive_exactly,
)

_GROUP: Final = "copy"
_SYNC_PERIOD: Final = 0.02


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
            nursery.start_soon(self._endpoint.serve_streams, SERVICE, self._serve)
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
            offer = await receive_exactly(stream, OFFER.size)
            with contextlib.ExitStack() as stack:
                stack.callback(os.close, fd := await in_thread(_open, path))
                await self._receive(stream, offer, fd, os.fsdecode(path))
        except StreamError as error:
            raise_if_final(error)
            raise
        except OSError as error:
            raise fail(stream, f"cannot write to {os.fsdecode(path)}: {error.strerror}") from None

    async def _receive(self, stream: Stream, offer: bytes, fd: int, path: str) -> None:
        size = OFFER.unpack(offer)[0]
        earlier, done, noted, is_whole = self._spool.bookmarks(_GROUP).get(path, ("", 0, "", False))
        is_same = earlier == offer.hex()
        digest = await digest_of(fd, 0, done if is_same or not is_whole else 0)
        if digest.hexdigest() != noted:  # it is new, or the output is not what we left
            done, digest, is_whole = 0, xxhash.xxh3_128(), False
        elif done and not is_same:
            if not is_whole:
                raise fail(stream, f"the input has changed: delete {path} to start again")
            done, digest = 0, xxhash.xxh3_128()
        await stream.send_all(ANSWER.pack(done, digest.digest(), is_whole))
        if START.unpack(await receive_exactly(stream, START.size))[0] != done:
            done, digest = 0, xxhash.xxh3_128()

        output = _Output(fd, done, digest, functools.partial(self._note, path, offer))
        theirs = await output.take_rest(stream, size)
        if theirs != digest.digest():
            self._spool.bookmark(_GROUP, path, None)
            raise fail(stream, "the checksums differ: the next run starts again")
        if self._endpoint.statistics().messages_received:
            raise fail(stream, "messages came beside it, and one output cannot hold both")
        now = await in_thread(os.stat, path)
        if (now.st_ino, now.st_size) != (os.fstat(fd).st_ino, size):
            raise fail(stream, f"{path} was changed while it was being written")
        self._note(path, offer, size, digest.hexdigest(), is_whole=True)
        await self._spool.sync()

    def _note(
        self, path: str, offer: bytes, done: int, digest: str, is_whole: bool = False
    ) -> None:
        self._spool.bookmark(_GROUP, path, (offer.hex(), done, digest, is_whole))


class _Output:
    """It is synced while more arrives, so that the disk never waits for the network."""

    def __init__(
        self, fd: int, done: int, digest: xxhash.xxh3_128, note: Callable[[int, str], None]
    ) -> None:
        self._fd = fd
        self._digest = digest
        self._note = note
        self._written = self._synced = done, digest.hexdigest()
        self._error: OSError | None = None  # which the kernel reports only once

    async def take_rest(self, stream: Stream, size: int) -> bytes:
        """Returns the sender's checksum. However it ends, what was written is synced and noted."""
        if os.fstat(self._fd).st_size != (done := self._written[0]):
            await in_thread(os.ftruncate, self._fd, done)
        try:
            async with plain_nursery() as nursery:
                nursery.start_soon(self._keep_syncing)
                while done < size and self._error is None:
                    if not (data := await stream.receive_some(min(size - done, CHECK_STEP))):
                        raise StreamError("the far end stopped in mid-copy")
                    await in_thread(self._write, data, done)
                    self._written = (done := done + len(data)), self._digest.hexdigest()
        finally:
            with trio.CancelScope(shield=True):
                await self._sync()
        if self._error is not None:
            raise self._error
        return await receive_exactly(stream, DIGEST)

    def _write(self, data: bytes, offset: int) -> None:
        written = 0
        while written < len(data):
            written += os.pwrite(self._fd, memoryview(data)[written:], offset + written)
        self._digest.update(data)

    async def _keep_syncing(self) -> None:
        while True:
            await trio.sleep(_SYNC_PERIOD)
            if self._written is not self._synced:
                await self._sync()

    async def _sync(self) -> None:
        written = self._synced = self._written
        try:
            await in_thread(os.fdatasync, self._fd)
        except OSError as error:
            self._error = error
        if self._error is None:
            self._note(*written)


def _open(path: bytes) -> int:
    make_folder(folder := os.path.dirname(path))
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    sync_folder(folder)
    return fd
