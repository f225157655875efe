"""A stream's methods, for threads that may block."""

import contextlib
from collections.abc import Callable
from types import TracebackType
from typing import Self

import trio

from ..api.help_text import with_docs_of
from ..api.stream import Stream
from ..core.peer import Peer
from ..core.streams import MAX_STREAMS
from .crossing import Crossing


@with_docs_of(Stream)
class BlockingStream:
    """Like `Stream`. One thread may send while another receives.

    A call that waits takes a `timeout` in seconds; on TimeoutError it has sent or taken nothing.
    """

    def __init__(self, crossing: Crossing, stream: Stream) -> None:
        self._crossing = crossing
        self._stream = stream
        self._unread = b""  # it stays here if a signal interrupts its caller
        self.peer: Peer = stream.peer
        self.name: str = stream.name

    def send_all(
        self, data: bytes | bytearray | memoryview, *, timeout: float | None = None
    ) -> None:
        """Wait while the far end is behind, and then queue all the bytes."""
        self._crossing.call(timeout, lambda: self._stream._send(bytes(data), is_whole=True))

    def send_eof(self) -> None:
        self._crossing.call(None, self._stream.send_eof)

    def wait_delivered(self, *, timeout: float | None = None) -> None:
        self._crossing.call(timeout, self._stream.wait_delivered)

    def receive_some(self, max_bytes: int | None = None, *, timeout: float | None = None) -> bytes:
        async def receive() -> None:
            self._unread = self._unread or await self._stream.receive_some(max_bytes)

        self._crossing.call(timeout, receive)
        data = self._unread[:max_bytes]
        self._unread = self._unread[len(data) :]
        return data

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if not (data := self.receive_some()):
            raise StopIteration
        return data

    def reset(self, reason: str = "the far end reset the stream") -> None:
        with contextlib.suppress(trio.ClosedResourceError):  # the endpoint's end has done that
            self._crossing.call_now(lambda: self._stream.reset(reason))

    def close(self) -> None:
        """It returns at once. The link goes on delivering what was sent."""
        self._crossing.call(None, self._stream.aclose)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None or not self._crossing.is_leaving:
            self._crossing.call(None, lambda: self._stream.__aexit__(kind, error, traceback))


class StreamThreads:
    """Runs a handler for each stream in a thread of its own."""

    def __init__(self, crossing: Crossing, handler: Callable[[BlockingStream], object]) -> None:
        self._crossing = crossing
        self._handler = handler
        self._limiter = trio.CapacityLimiter(MAX_STREAMS)

    async def handle(self, stream: Stream) -> None:
        """A thread cannot be stopped. If this is cancelled, the stream's reset ends its calls."""
        wrapped = BlockingStream(self._crossing, stream)
        try:
            await trio.to_thread.run_sync(
                self._handler, wrapped, abandon_on_cancel=True, limiter=self._limiter
            )
        except trio.ClosedResourceError:
            if not self._crossing.is_leaving:
                raise
            stream.reset()
