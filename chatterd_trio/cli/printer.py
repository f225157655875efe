"""From the link to stdout. A message is confirmed only when it has been written."""

import os
from collections.abc import Callable, Iterable
from typing import Final

import trio

from .. import Batch, Endpoint, Gap, Notice
from .failure import Failure, lines
from .formats import Format, RawFormat
from .output import Output
from .stderr import ERASE_LINE, Stderr
from .wording import Wording

# While stdout is slow, confirm this often what it has taken, so that it does not look stalled.
_PROGRESS_PERIOD: Final = 0.05
_JOIN_BELOW: Final = 1 << 20


class Printer:
    def __init__(
        self,
        endpoint: Endpoint,
        form: Format,
        wording: Wording,
        stderr: Stderr,
        observe: Callable[[Notice], None],
    ) -> None:
        self._endpoint = endpoint
        self._format = form
        self._wording = wording
        self._stderr = stderr
        self._observe = observe
        self._output = Output(1)
        self._is_terminal = os.isatty(1)
        self.is_writing = False
        self.abandon_after_write = False
        self.printed = 0

    async def run(self) -> None:
        """Print every event, until the endpoint is closed. Raises Failure."""
        while True:
            try:
                events = await self._endpoint.receive_batch()
            except trio.EndOfChannel:
                return
            self.is_writing = True
            await self._print(events)
            self.is_writing = False
            if self.abandon_after_write:
                await self._endpoint.abandon()

    async def watch_reader(self) -> None:
        """Fail as soon as `| head` has left. Raw output needs no reader until there is more."""
        if not isinstance(self._format, RawFormat):
            await self._output.wait_until_nobody_reads()
            raise Failure("cannot write to stdout: Broken pipe")

    async def say_goodbye(self) -> None:
        await self._write(self._format.event(None, f"{self._endpoint.name} shutting down"), 0)

    async def _print(self, events: list[Batch | Notice]) -> None:
        pieces: list[bytes] = []
        size = count = 0  # the messages counted are those whose last piece is among the pieces
        for event in events:
            if isinstance(event, Gap) and isinstance(self._format, RawFormat):
                await self._write(b"".join(pieces), count)
                raise Failure(f"missed {lines(event.count)}: {event.peer.name} had dropped us")
            for piece in self._render(event):
                if size >= _JOIN_BELOW:
                    await self._write(b"".join(pieces), count)
                    pieces, size, count = [], 0, 0
                pieces.append(piece)
                size += len(piece)
            count += len(event) if isinstance(event, Batch) else 0
        await self._write(b"".join(pieces), count)

    def _render(self, event: Batch | Notice) -> Iterable[bytes]:
        if isinstance(event, Batch):
            return self._format.messages(event)
        self._observe(event)
        piece = self._format.event(event, self._wording.status(event))
        if notice := self._wording.notice(event):
            self._stderr.say(notice)
        return [piece]

    async def _write(self, data: bytes, messages: int) -> None:
        if data and self._stderr.shows_progress and self._is_terminal:
            data = ERASE_LINE + data
        view, written, counted = memoryview(data), 0, 0
        report_at = trio.current_time() + _PROGRESS_PERIOD
        others = None  # line ends that are not a message's; taken to come first, which is safe
        while written < len(data):
            try:
                written += await self._output.write_some(view[written:])
            except OSError as error:
                raise Failure(f"cannot write to stdout: {error.strerror}") from None
            if written < len(data) and trio.current_time() >= report_at:
                if others is None:
                    others = max(data.count(b"\n") + (data[-1] != 0x0A) - messages, 0)
                ends, counted = data.count(b"\n", counted, written), written
                done, others = min(max(ends - others, 0), messages), max(others - ends, 0)
                self._confirm(done)
                messages -= done
                report_at = trio.current_time() + _PROGRESS_PERIOD
        self._confirm(messages)

    def _confirm(self, count: int) -> None:
        self._endpoint.confirm(count)
        self.printed += count
