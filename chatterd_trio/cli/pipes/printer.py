"""From the link to stdout. A message is confirmed only when it has been written."""

import enum
import math
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Final

import trio

from ... import Batch, Endpoint, Finished, Gap, Notice
from ..failure import Failure, lines
from ..process.output import Buffers, Output
from ..text.stderr import ERASE_LINE, Stderr
from ..text.wording import Wording
from .formats import Format, RawFormat
from .unwritten import Part, Unwritten

if TYPE_CHECKING:
    from .filer import Filer

# While stdout is slow, confirm this often what it has taken, so that it does not look stalled.
_PROGRESS_PERIOD: Final = 0.05
_GATHER_BYTES: Final = 1 << 20
# In turns of the loop, which closing many links makes long.
_PATIENCE_TURNS: Final = 100
_TURN: Final = 0.01


class _Phase(enum.Enum):
    RUNNING = enum.auto()
    STOPPING = enum.auto()  # at the end of the line that is being written
    STOPPED = enum.auto()  # it confirms no more, and writes only what will not come again


class Printer:
    def __init__(
        self,
        endpoint: Endpoint,
        form: Format,
        wording: Wording,
        stderr: Stderr,
        observe: Callable[[Notice], None],
        *,
        ends_with_peer: bool,
        filer: "Filer | None",
    ) -> None:
        self._endpoint = endpoint
        self._format = form
        self._wording = wording
        self._stderr = stderr
        self._observe = observe
        self._ends_with_peer = ends_with_peer
        self._filer = filer
        self._output = Output(1)
        self._is_terminal = os.isatty(1)
        self._unwritten = Unwritten()
        self._phase = _Phase.RUNNING
        self._steps = 0
        self._is_printing = False
        self._writing_since = math.inf
        self.printed = 0

    async def run(self) -> None:
        """Print every event, until the endpoint is closed. Raises Failure."""
        if self._filer:
            await self._filer.wait_until_open()
        while True:
            try:
                events = await self._endpoint.receive_batch()
            except trio.EndOfChannel:
                if self._filer:
                    await self._filer.settle()
                    self._filer.check_nothing_is_lost()
                return
            self._is_printing = True
            await self._print(events)
            self._is_printing = False

    def trouble(self, patience: float) -> str | None:
        if self._unwritten.size and trio.current_time() - self._writing_since >= patience:
            return "stdout is blocked"
        return self._filer.trouble(patience) if self._filer else None

    async def watch_reader(self) -> None:
        """Fail as soon as `| head` has left. Raw output needs no reader until there is more."""
        if not isinstance(self._format, RawFormat):
            await self._output.wait_until_nobody_reads()
            raise Failure("cannot write to stdout: Broken pipe")
        await trio.sleep_forever()

    async def stop(self) -> None:
        """Close the endpoint at the end of a line, with just what was written confirmed."""
        if self._is_printing:
            self._phase = _Phase.STOPPING
            self._output.widen()
            await self.wait_until_stuck(lambda: self._phase is _Phase.STOPPED)
            self._confirm(self._unwritten.count_lines())
        self._phase = _Phase.STOPPED
        if self._filer:
            await self._filer.settle()
        await self._endpoint.abandon()

    async def wait_until_stuck(self, is_done: Callable[[], bool] = lambda: False) -> None:
        turns, steps = 0, self._steps
        while turns < _PATIENCE_TURNS and not is_done():
            await trio.sleep(_TURN)
            turns, steps = turns + 1 if steps == self._steps else 0, self._steps

    async def say_goodbye(self) -> None:
        self._unwritten.add(Part(self._format.event(None, f"{self._endpoint.name} shutting down")))
        await self._write()

    async def _print(self, events: list[Batch | Notice]) -> None:
        notices = []
        for event in events:
            if self._filer and await self._file(self._filer, event):
                continue
            if isinstance(event, Batch):
                for part in self._parts(event):
                    if self._unwritten.size >= _GATHER_BYTES:
                        await self._write()
                    if self._phase is not _Phase.STOPPED or not part.comes_again:
                        self._unwritten.add(part)
                continue
            if isinstance(event, Gap) and isinstance(self._format, RawFormat):
                await self._write()
                raise Failure(f"missed {lines(event.count)}: {event.peer.name} kept them no longer")
            self._unwritten.add(Part(self._format.event(event, self._wording.status(event))))
            if text := self._wording.notice(event):
                self._stderr.say(text)
            notices.append(event)
        await self._write(is_last=True)
        for notice in notices:  # only now, since `Finished` may end the run
            if self._ends_with_peer and isinstance(notice, Finished):
                self._output.end()
            self._observe(notice)

    async def _file(self, filer: "Filer", event: Batch | Notice) -> bool:
        """Returns whether that was all to be done with the event."""
        if isinstance(event, Batch):
            if self._phase is _Phase.RUNNING or event.peer.plain:
                filer.write(event)
            self.printed += len(event)
        elif isinstance(event, Finished):
            await filer.finish(event.peer.name)
        elif isinstance(event, Gap):
            await filer.settle()
        return isinstance(event, Batch)

    def _parts(self, batch: Batch) -> Iterator[Part]:
        form, left, comes_again = self._format, len(batch), not batch.peer.plain
        if separator := form.separator(batch):
            yield Part(separator)
        pieces = form.messages(batch)
        piece = next(pieces)
        for following in pieces:
            yield Part(piece, count := piece.count(b"\n"), comes_again=comes_again)
            piece, left = following, left - count
        yield Part(piece, left, form.has_one_line_each(batch), comes_again)

    async def _write(self, *, is_last: bool = False) -> None:
        unwritten = self._unwritten
        if unwritten.size and self._stderr.shows_progress and self._is_terminal:
            await self._write_some([ERASE_LINE])
        report_at = None
        while unwritten.size and self._phase is _Phase.RUNNING:
            done = unwritten.advance(await self._write_some(unwritten.buffers()))
            if is_last and not unwritten.size and self._phase is _Phase.RUNNING:
                self.printed += done  # asking for the next batch confirms them, and sooner
                return
            self._confirm(done)
            if unwritten.size:
                now = trio.current_time()
                if now >= (report_at := report_at or now + _PROGRESS_PERIOD):
                    self._confirm(unwritten.count_lines())
                    report_at = None
        if self._phase is _Phase.STOPPING:
            kept_by_nobody = unwritten.cut_at_line_end()
            await self._write_whole_lines()
            self._phase = _Phase.STOPPED
            if self._filer:
                await self._filer.settle()
            await self._endpoint.abandon()
            for part in kept_by_nobody:
                unwritten.add(part)
        if self._phase is _Phase.STOPPED:
            await self._write_whole_lines()

    async def _write_whole_lines(self) -> None:
        unwritten = self._unwritten
        self._confirm(unwritten.advance(0))
        while unwritten.size:
            self._confirm(unwritten.advance(await self._write_some(unwritten.whole_lines())))

    async def _write_some(self, buffers: Buffers) -> int:
        self._writing_since = min(self._writing_since, trio.current_time())
        try:
            written = await self._output.write_some(buffers)
        except OSError as error:
            raise Failure(f"cannot write to stdout: {error.strerror}") from None
        if written:
            self._steps, self._writing_since = self._steps + 1, math.inf
        return written

    def _confirm(self, count: int) -> None:
        if count and self._phase is not _Phase.STOPPED:
            self._endpoint.confirm(count)
            self.printed += count
