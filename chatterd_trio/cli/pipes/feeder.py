"""From stdin to the link, in whole lines."""

import math
from typing import Final

import trio

from ... import MAX_MESSAGE, Endpoint, LineBuffer
from ..text.stderr import Stderr
from .stdin import Stdin

_MAX_READ: Final = 448 << 10
_MIN_READ: Final = 4 << 10
MAX_LINE: Final = MAX_MESSAGE - (512 << 10)  # so that one more read still fits a message
_BLOCKED_POLL: Final = 0.5
_LAST_LINE_WAIT: Final = 0.3


class Feeder:
    def __init__(
        self, endpoint: Endpoint, stderr: Stderr, *, buffer_bytes: int | None, stops_at_eof: bool
    ) -> None:
        self._endpoint = endpoint
        self._stderr = stderr
        self._read_size = min(max(buffer_bytes or _MAX_READ, _MIN_READ), _MAX_READ)
        self._stops_at_eof = stops_at_eof
        self._stdin = Stdin(is_needed=stops_at_eof)
        self._lines = LineBuffer(MAX_LINE)
        self._unsent = b""
        self._until_changed = trio.CancelScope()
        self._passes_bytes = self._is_in_long_line = False
        self._patience = self._patience_once_used = math.inf
        self._sends = 0
        self.has_read = self._is_sending = self._has_reported_blockage = False

    def pass_bytes(self, at_once: bool) -> None:
        """Whether part of a line may leave, when no more is ready."""
        if at_once != self._passes_bytes:
            self._passes_bytes = at_once
            self._until_changed.cancel()

    def end_when_idle(self, *, unused: float, used: float) -> None:
        """Take so many seconds without input as the end: before the first byte, and after it."""
        self._patience, self._patience_once_used = unused, used
        self._stops_at_eof = True
        self._until_changed.cancel()

    async def run(self) -> None:
        """Send stdin to its end. If it is cancelled, `send_rest` sends what it had read."""
        self._stdin.prepare(self._read_size)
        while True:
            with trio.CancelScope() as self._until_changed:
                await self._send_unsent()
                return await self._pump()

    async def _pump(self) -> None:
        lines, stdin = self._lines, self._stdin
        while True:
            if holds := lines.held_bytes:
                if self._passes_bytes and (holds >= _MAX_READ or not stdin.is_ready):
                    await self._send(lines.rest())
                elif holds >= _MAX_READ:
                    await self._send(b"")  # gather no more of a long line than can be sent
            if chunk := await self._read():
                self.has_read = True
                if run := lines.feed(chunk):
                    self._note_long_line(not run.endswith(b"\n"))
                    await self._send(run)
                continue
            if lines.held_bytes:
                await self._send(lines.rest())
            if self._stops_at_eof or not stdin.await_next_writer():
                return
            self.has_read = False  # from the next writer

    async def _read(self) -> bytes:
        patience = self._patience_once_used if self.has_read else self._patience
        if patience == math.inf or self._stdin.is_ready:
            return await self._stdin.read(self._read_size)
        with trio.move_on_after(patience):
            return await self._stdin.read(self._read_size)
        return b""

    async def _send(self, data: bytes) -> None:
        """With no data, it waits for room."""
        self._unsent, self._is_sending = data, True
        await self._endpoint.send_lines(data)
        self._unsent, self._is_sending = b"", False
        self._sends += 1
        if self._has_reported_blockage:
            self._has_reported_blockage = False
            self._stderr.say("the buffer has room again: stdin is being read")

    async def _send_unsent(self) -> None:
        if self._unsent:
            await self._send(self._unsent)

    async def report_blockages(self) -> None:
        while True:
            sends, was_sending = self._sends, self._is_sending
            await trio.sleep(_BLOCKED_POLL)
            is_blocked = was_sending and sends == self._sends and not self._has_reported_blockage
            if is_blocked and not self._endpoint.statistics().links:
                self._has_reported_blockage = True
                self._stderr.say("the buffer is full and nobody is linked: stdin is not being read")

    def _note_long_line(self, is_piece: bool) -> None:
        if is_piece and not self._is_in_long_line:
            self._stderr.say(
                "a line is over 15.5 MiB, so it travels in pieces, and other lines may come between"
            )
        self._is_in_long_line = is_piece

    async def send_rest(self) -> None:
        """Send the whole lines that were read, and the last one too if its end comes soon."""
        await self._send_unsent()
        if self._passes_bytes and self._lines.held_bytes:
            await self._send(self._lines.rest())
        line = b""
        with trio.move_on_after(_LAST_LINE_WAIT):
            while self._lines.held_bytes and not line:
                await trio.lowlevel.checkpoint_if_cancelled()
                # One byte at a time, so that whoever reads stdin next starts with a whole line.
                # At the end of input, the producer may have been stopped in mid-line as well.
                if not (byte := await self._stdin.read(1)):
                    break
                line = self._lines.feed(byte)
                if self._lines.held_bytes % 1024 == 0:
                    await trio.lowlevel.cancel_shielded_checkpoint()
        if line:
            await self._send(line)

    def count_unsent(self) -> int:
        unsent = self._unsent + self._lines.rest()
        return unsent.count(b"\n") + (unsent[-1:] not in b"\n")
