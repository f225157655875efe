"""From stdin to the link, in whole lines."""

from typing import TYPE_CHECKING, Final

import trio

from ... import MAX_LINE, Endpoint, LineBuffer
from ..process.stdin import Stdin
from ..text.stderr import Stderr

if TYPE_CHECKING:
    from ...files import InputPlace
    from .addressed import Addressed

_MAX_READ: Final = 448 << 10
_MIN_READ: Final = 4 << 10
_BLOCKED_POLL: Final = 0.5
_LAST_LINE_WAIT: Final = 0.3


class Feeder:
    def __init__(
        self,
        endpoint: Endpoint,
        stderr: Stderr,
        *,
        buffer_bytes: int | None,
        stops_at_eof: bool,
        addressed: "Addressed | None",
    ) -> None:
        self._addressed = addressed
        self._endpoint = endpoint
        self._stderr = stderr
        self._store = "spool" if endpoint.spool else "buffer"
        self._read_size = min(max(buffer_bytes or _MAX_READ, _MIN_READ), _MAX_READ)
        self._stops_at_eof = stops_at_eof
        self._stdin = Stdin(is_needed=stops_at_eof)
        self._lines = LineBuffer(MAX_LINE)
        self._unsent = b""
        self._until_changed = trio.CancelScope()
        self._passes_bytes = self._is_in_long_line = False
        self._stops_if_unused = self._is_between_writers = False
        self._sends = 0
        self._place: InputPlace | None = None
        self.has_read = self._is_sending = self._has_reported_blockage = False

    @property
    def bad_lines(self) -> int:
        return self._addressed.bad_lines if self._addressed else 0

    def keep_place(self, place: "InputPlace") -> None:
        self._place = place

    def pass_bytes(self, at_once: bool) -> None:
        """Whether part of a line may leave, when no more is ready."""
        if at_once != self._passes_bytes and self._addressed is None:
            self._passes_bytes = at_once
            self._until_changed.cancel()

    def stop_at_eof(self, *, or_if_unused: bool) -> None:
        """Wait for no further writer. With `or_if_unused`, nor for one that has said nothing."""
        self._stops_at_eof, self._stops_if_unused = True, or_if_unused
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
            if self._has_no_more:
                if not self._is_between_writers:
                    self._stderr.say(
                        "stdin is open and has given nothing, so it counts as empty;"
                        " --exit-on-eof would wait for it"
                    )
                return
            if chunk := await stdin.read(self._read_size):
                self.has_read = True
                if run := lines.feed(chunk):
                    self._note_long_line(not run.endswith(b"\n"))
                    await self._send(run)
                continue
            has_next_writer = not self._stops_at_eof and stdin.await_next_writer()
            if has_next_writer:
                self.has_read, self._is_between_writers = False, True
            if rest := lines.rest():  # which the next writer's first line must not join
                await self._send(rest + b"\n" * (has_next_writer and not self._passes_bytes))
            if not has_next_writer:
                return

    @property
    def _has_no_more(self) -> bool:
        may_stop = self._stops_if_unused or (self._stops_at_eof and self._is_between_writers)
        return may_stop and not (self.has_read or self._stdin.is_ready)

    async def _send(self, data: bytes) -> None:
        """With no data, it waits for space."""
        self._is_sending = True
        if self._addressed is not None:
            self._addressed.add(data)
            await self._addressed.send(self._place.advance if self._place else None)
        else:
            self._unsent = data
            await self._endpoint.send_lines(b"" if self._place else data)
            if self._place:
                self._place.add(data)
        self._unsent, self._is_sending = b"", False
        self._sends += 1
        if self._has_reported_blockage:
            self._has_reported_blockage = False
            self._stderr.say(f"the {self._store} has room again: stdin is being read")

    async def _send_unsent(self) -> None:
        if self._unsent or (self._addressed and self._addressed.unsent):
            await self._send(self._unsent)

    async def report_blockages(self) -> None:
        while True:
            sends, was_sending = self._sends, self._is_sending
            await trio.sleep(_BLOCKED_POLL)
            is_blocked = was_sending and sends == self._sends and not self._has_reported_blockage
            if is_blocked and (why := self._why_blocked()) is not None:
                self._has_reported_blockage = True
                self._stderr.say(f"the {self._store} is full{why}: stdin is not being read")

    def _why_blocked(self) -> str | None:
        """None if it is only slower than stdin."""
        if spool := self._endpoint.spool:
            return "" if spool.is_full else None
        if self._addressed is not None:
            return f" for line {self._addressed.number}" if self._addressed.is_stuck() else None
        return None if self._endpoint.statistics(peers=False).links else " and nobody is linked"

    def _note_long_line(self, is_piece: bool) -> None:
        if is_piece and not self._is_in_long_line:
            self._stderr.say(
                "a line is over 15.5 MiB, so it travels in pieces, and other lines may come between"
            )
        self._is_in_long_line = is_piece

    async def send_rest(self) -> None:
        """Send the whole lines that were read, and the last one too if its end comes soon."""
        if self._place:  # the next run reads it again
            return
        if self._endpoint.spool is not None:
            self._endpoint.spool.lift_limit()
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
        waiting = self._addressed.unsent if self._addressed else [self._unsent]
        unsent = b"" if self._place else b"".join([*waiting, self._lines.rest()])
        return unsent.count(b"\n") + (unsent[-1:] not in b"\n")
