"""Streams on which a write can begin at once, without a task switch."""

import abc
import contextlib
import math
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import trio

from ..wire.frames import Piece

Take = Callable[[bytes], int]  # it returns the size for the next read, or 0 for no more
Watch = Callable[[int, Callable[[], bool]], Awaitable[None]]


class PromptStream(trio.abc.HalfCloseableStream):
    """`begin_send` writes what fits. If that was not all, `finish_send` must come next."""

    __slots__ = ("_is_sending", "_unsent")

    def __init__(self) -> None:
        self._unsent: list[Piece] = []
        self._is_sending = False

    @property
    def heard_at(self) -> float:
        """When bytes last came that were too few for `receive_some` to return."""
        return -math.inf

    @abc.abstractmethod
    async def receive_some(self, max_bytes: int | None = None) -> bytes: ...

    async def feed(self, take: Take, size: int, watch: Watch) -> bool:
        """Give each read to `take`. Returns True when that wants no more, and False at EOF.

        `watch(fd, read)` is to call `read` whenever fd is readable, until that returns False.
        """
        while data := await self.receive_some(size):
            if not (size := take(data)):
                return True
        return False

    @abc.abstractmethod
    def _send_some(self, pieces: list[Piece]) -> int:
        """Never blocks. Returns how many bytes it took."""

    @abc.abstractmethod
    async def _wait_writable(self) -> None: ...

    @abc.abstractmethod
    async def _shut_down(self) -> None: ...

    def begin_send(self, pieces: list[Piece]) -> bool:
        """Returns whether all is written."""
        sent = self._send_some(pieces)
        if sent == (len(pieces[0]) if len(pieces) == 1 else sum(map(len, pieces))):
            return True
        for index, piece in enumerate(pieces):
            if sent < len(piece):
                self._unsent = [memoryview(piece)[sent:], *pieces[index + 1 :]]
                break
            sent -= len(piece)
        return False

    async def finish_send(self) -> None:
        while self._unsent:
            await self._wait_writable()
            pieces, self._unsent = self._unsent, []
            self.begin_send(pieces)

    @contextlib.contextmanager
    def _only_sender(self) -> Iterator[None]:
        if self._is_sending:
            raise trio.BusyResourceError("another task is sending on this stream")
        self._is_sending = True
        try:
            yield
        finally:
            self._is_sending = False

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        with self._only_sender():
            await trio.lowlevel.checkpoint()
            if not self.begin_send([bytes(data)]):
                await self.finish_send()

    async def wait_send_all_might_not_block(self) -> None:
        with self._only_sender():
            await self._wait_writable()

    async def send_eof(self) -> None:
        with self._only_sender():
            await trio.lowlevel.checkpoint()
            await self._shut_down()


class Layer(PromptStream):
    """A stream that leaves the waiting, and its end, to the stream beneath it."""

    __slots__ = ("_beneath",)

    def __init__(self, beneath: trio.abc.Stream) -> None:
        super().__init__()
        self._beneath: Any = beneath

    def _send_some(self, pieces: list[Piece]) -> int:
        return 0

    async def finish_send(self) -> None:
        pieces, self._unsent = self._unsent, []
        await self._beneath.send_all(b"".join(pieces))

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        return bytes(await self._beneath.receive_some(max_bytes))

    async def _wait_writable(self) -> None:
        await self._beneath.wait_send_all_might_not_block()

    async def _shut_down(self) -> None:
        if isinstance(self._beneath, trio.abc.HalfCloseableStream):
            await self._beneath.send_eof()

    async def aclose(self) -> None:
        await self._beneath.aclose()


def as_prompt(stream: trio.abc.Stream) -> PromptStream:
    """A user's own network may give any stream. Then all writing is left to `finish_send`."""
    return stream if isinstance(stream, PromptStream) else Layer(stream)
