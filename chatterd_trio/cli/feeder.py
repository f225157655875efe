"""From stdin to the link, in whole lines."""

import math
from typing import Final

import trio

from .. import MAX_MESSAGE, Endpoint, LineBuffer
from .stderr import Stderr
from .stdin import Stdin

_MAX_READ: Final = 256 << 10
_MIN_READ: Final = 4 << 10
MAX_LINE: Final = MAX_MESSAGE - 2 * _MAX_READ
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
        self._waiting = trio.CancelScope()
        self._passes_bytes = self._is_in_long_line = False
        self._patience = self._patience_once_used = math.inf
        self.has_read = False

    def pass_bytes(self, at_once: bool) -> None:
        """Whether part of a line may leave, when no more is ready."""
        self._passes_bytes = at_once
        self._waiting.cancel()

    def end_when_idle(self, *, unused: float, used: float) -> None:
        """Take so many seconds without input as the end: before the first byte, and after it."""
        self._patience, self._patience_once_used = unused, used
        self._stops_at_eof = True
        self._waiting.cancel()

    async def run(self) -> None:
        """Send stdin to its end. If it is cancelled, `send_rest` sends what it had read."""
        lines, stdin = self._lines, self._stdin
        stdin.prepare(self._read_size)
        while True:
            holds = lines.held_bytes
            if holds and self._passes_bytes and (holds >= _MAX_READ or not stdin.is_ready):
                await self._send(lines.rest())
            await self._wait_for_room()
            if (chunk := await self._read()) is None:
                continue
            if chunk:
                self.has_read = True
                if run := lines.feed(chunk):
                    self._note_long_line(not run.endswith(b"\n"))
                    await self._send(run)
                continue
            await self._send(lines.rest())
            if self._stops_at_eof or not stdin.await_next_writer():
                return
            self.has_read = False  # from the next writer

    async def _read(self) -> bytes | None:
        """None if something has changed, and the caller is to look again."""
        if not self._stdin.is_ready or self._stdin.is_for_the_shell:
            patience = self._patience_once_used if self.has_read else self._patience
            with trio.move_on_after(patience) as self._waiting:
                await self._stdin.wait()
            if self._waiting.cancelled_caught:
                return b"" if trio.current_time() >= self._waiting.deadline else None
        return await self._stdin.read(self._read_size)

    async def _send(self, data: bytes) -> None:
        self._unsent = data
        if data:
            await self._endpoint.send_lines(data)
        self._unsent = b""

    async def _wait_for_room(self) -> None:
        has_said_so = False
        while True:
            with trio.move_on_after(_BLOCKED_POLL):
                await self._endpoint.send_lines(b"")
                break
            if not has_said_so and self._stdin.is_ready and not self._endpoint.statistics().links:
                self._stderr.say("the buffer is full and nobody is linked: stdin is not being read")
                has_said_so = True
        if has_said_so:
            self._stderr.say("the buffer has room again: stdin is being read")

    def _note_long_line(self, is_piece: bool) -> None:
        if is_piece and not self._is_in_long_line:
            self._stderr.say(
                "a line is over 15.5 MiB, so it travels in pieces, and other lines may come between"
            )
        self._is_in_long_line = is_piece

    async def send_rest(self) -> None:
        """Send the whole lines that were read, and the last one too if its end comes soon."""
        await self._send(self._unsent)
        if self._passes_bytes:
            await self._send(self._lines.rest())
        line = b""
        with trio.move_on_after(_LAST_LINE_WAIT):
            while self._lines.held_bytes and not line:
                await trio.lowlevel.checkpoint_if_cancelled()
                await self._stdin.wait()
                # One byte at a time, so that whoever reads stdin next starts with a whole line.
                # At the end of input, the producer may have been stopped in mid-line as well.
                if (byte := await self._stdin.read(1)) == b"":
                    break
                line = self._lines.feed(byte or b"")
                if self._lines.held_bytes % 1024 == 0:
                    await trio.lowlevel.cancel_shielded_checkpoint()
        await self._send(line)

    def count_unsent(self) -> int:
        unsent = self._unsent + self._lines.rest()
        return unsent.count(b"\n") + (unsent[-1:] not in b"\n")
