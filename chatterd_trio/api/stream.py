"""A stream of bytes that rides on a link, and so outlives its connections."""

import operator
from collections.abc import Callable
from typing import Final

import trio

from ..core.channels.channel import Channel
from ..core.link import Link
from ..core.peer import Peer
from ..runtime.station import Station
from .errors import StreamError

_DEFAULT_READ: Final = 1 << 20


class Stream(trio.abc.HalfCloseableStream):
    """Every byte arrives once and in order, through any cut, while both processes live.

    Closing it delivers what was sent, and then EOF. `reset`, or a close that is cancelled, gives
    the far end a StreamError instead. So does leaving its `async with` block by an exception.
    """

    def __init__(self, station: Station, link: Link, channel: Channel) -> None:
        self._station = station
        self._streams = station.node.streams
        self._link = link
        self._channel = channel
        self._host = host = station.host
        self._reader, self._writer = host.new_wakeup(), host.new_wakeup()
        self._is_sending = self._is_receiving = self._is_closed = self._has_sent_eof = False
        self._awaits_delivery = False
        self._take: Callable[[bytes], bool] | None = None
        self.peer: Peer = link.peer
        self.name: str = channel.opening.name
        station.streams[channel] = self._wake

    def _wake(self) -> None:
        channel = self._channel
        receiving, has_failed = channel.receiving, channel.failure is not None
        if (
            (self._take is not None and receiving.has_bytes and not self._give())
            or receiving.has_bytes
            or receiving.has_end
            or has_failed
        ):
            self._reader.wake()
        is_free = channel.is_delivered if self._awaits_delivery else channel.sending.space > 0
        if is_free or has_failed or channel.is_unread:
            self._writer.wake()
        if has_failed or channel.is_over:
            self._station.streams.pop(channel, None)

    # Sending

    @property
    def send_space(self) -> int:
        """How many bytes `send_all` would take without waiting."""
        return max(self._channel.sending.space, 0)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        """Queue the bytes, waiting while the far end is behind.

        If it is cancelled, some may have been sent under Trio, and none under asyncio.
        """
        await self._send(bytes(data), is_whole=self._host.sends_whole)

    async def _send(self, data: bytes, *, is_whole: bool) -> None:
        self._begin_sending()
        try:
            await self._host.before_effect()
            self._check_sendable()
            rest: bytes | memoryview = data
            sending = self._channel.sending
            while rest:
                if sending.space <= 0:
                    await self._wait_for_space()
                piece, rest = rest, b""
                if len(piece) > (space := sending.space) and not is_whole:
                    piece, rest = memoryview(piece)[:space], memoryview(piece)[space:]
                self._write(piece)
            await self._host.after_effect()
        finally:
            self._is_sending = False

    def send_nowait(self, data: bytes) -> None:
        """Queue at most `send_space` bytes. Raises trio.WouldBlock for more."""
        self._check_sendable()
        if len(data) > self._channel.sending.space or self._is_sending:
            raise trio.WouldBlock
        self._write(data)

    def _write(self, data: bytes | memoryview) -> None:
        self._streams.write(self._link, self._channel, data)
        self._station.carry_out_send(self._station.now())

    async def wait_send_all_might_not_block(self) -> None:
        """Wait until `send_space` is above 0."""
        self._begin_sending()
        try:
            await self._host.checkpoint()
            await self._wait_for_space()
        finally:
            self._is_sending = False

    async def send_eof(self) -> None:
        """End our direction, behind all that was sent. The other goes on."""
        self._begin_sending()
        try:
            await self._host.checkpoint()
            if not self._has_sent_eof:
                self._check_sendable(needs_reader=False)
                self._has_sent_eof = True
                self._streams.end(self._link, self._channel)
                self._station.carry_out_soon()
        finally:
            self._is_sending = False

    async def wait_delivered(self) -> None:
        """After `send_eof`: wait until the far end has read all, or has closed the stream."""
        channel = self._channel
        self._begin_sending()
        self._awaits_delivery = True
        try:
            await self._host.checkpoint()
            while not (channel.is_delivered or channel.is_unread):
                self._check_open()
                await self._writer.wait()
        finally:
            self._is_sending = self._awaits_delivery = False

    def _begin_sending(self) -> None:
        if self._is_sending:
            raise trio.BusyResourceError("another task is sending on this stream")
        self._is_sending = True

    async def _wait_for_space(self) -> None:
        self._check_sendable()
        while self._channel.sending.space <= 0:
            await self._writer.wait()
            self._check_sendable()

    def _check_sendable(self, *, needs_reader: bool = True) -> None:
        if self._has_sent_eof:
            raise trio.ClosedResourceError("this stream has sent its EOF")
        self._check_open()
        if needs_reader and self._channel.is_unread:
            raise StreamError("the far end has closed the stream")

    def _check_open(self) -> None:
        if self._is_closed:
            raise trio.ClosedResourceError("this stream is closed")
        if (why := self._channel.failure) is not None:
            raise StreamError(why)

    # Receiving

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        """Returns b"" only at a clean end. What came before a reset is read before StreamError."""
        most = _DEFAULT_READ if max_bytes is None else operator.index(max_bytes)
        if most < 1:
            raise ValueError("max_bytes must be at least 1")
        if self._is_receiving:
            raise trio.BusyResourceError("another task is receiving on this stream")
        receiving, station = self._channel.receiving, self._station
        self._is_receiving = True
        try:
            if receiving.has_bytes or receiving.has_end or self._is_closed:
                await self._host.checkpoint()
            while not receiving.has_bytes:
                if receiving.has_end and not self._is_closed:
                    return b""
                self._check_open()
                await self._reader.wait()
        finally:
            self._is_receiving = False
        data = self._streams.read(self._link, self._channel, most, station.now())
        if self._link.trunk.has_output:
            station.carry_out()
        return data

    async def feed(self, take: Callable[[bytes], bool]) -> bool:
        """Receive without a task switch: whichever task gets bytes calls `take` with them.

        That must not raise. This returns True once it has returned False, and False at EOF.
        """
        if self._is_receiving:
            raise trio.BusyResourceError("another task is receiving on this stream")
        self._is_receiving, self._take = True, take
        try:
            await self._host.check_cancelled()
            while self._take is not None and self._give():
                if self._channel.receiving.has_end and not self._is_closed:
                    return False
                self._check_open()
                await self._reader.wait()
            return True
        finally:
            self._is_receiving, self._take = False, None

    def _give(self) -> bool:
        """Returns whether more is wanted."""
        link, channel = self._link, self._channel
        while self._take is not None and channel.receiving.has_bytes:
            if not self._take(
                self._streams.read(link, channel, _DEFAULT_READ, self._station.now())
            ):
                self._take = None
        if link.trunk.has_output:
            self._station.carry_out_soon()
        return self._take is not None

    async def wait_broken(self) -> None:
        """After the far end's EOF: wait for a reset, which raises StreamError. It never returns."""
        await self._host.checkpoint()
        while True:
            self._check_open()
            await self._reader.wait()

    # Ending

    def reset(self, reason: str = "the far end reset the stream") -> None:
        """Close it now. The far end gets a StreamError with this reason."""
        self._streams.reset(self._link, self._channel, reason)
        self._close()

    async def aclose(self) -> None:
        """It returns at once. The link goes on delivering what was sent."""
        if not self._is_closed:
            if self._host.is_cancelled() and not self._has_sent_eof:
                self.reset()
            else:
                self._streams.close(self._link, self._channel)
                self._close()
        await self._host.checkpoint()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and not self._is_closed:
            self.reset()
        await self.aclose()

    def _close(self) -> None:
        self._is_closed = True
        self._station.streams.pop(self._channel, None)
        self._reader.wake()
        self._writer.wake()
        self._station.carry_out_soon()
