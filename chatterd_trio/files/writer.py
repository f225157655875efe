"""From batches to files. A batch is confirmed when it is synced to disk.

Each file that has something waiting has a task, which writes all of that in one step while the next
group gathers. So a file that cannot be written holds up only those who send to it.
"""

import contextlib
import functools
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Final, Self

import attrs
import trio

from ..core.events import Batch
from ..core.peer import Peer
from . import appending
from .appending import Buffer, Extent, FileChangedError
from .paths import PathTemplate

__all__ = ["FileChangedError", "FileWriter", "WriteFailed", "WriteResumed", "open_writer"]

Render = Callable[[Batch], Iterable[Buffer]]

_SOURCE: Final = "stdin"
_MAX_OPEN: Final = 16
_GROUP_BYTES: Final = 4 << 20
_RETRY: Final = 1.0
_MAX_NOTICES: Final = 4096


@attrs.frozen
class WriteFailed:
    """What is for this file waits, and is tried again every second. It is said once a reason."""

    path: str
    reason: str


@attrs.frozen
class WriteResumed:
    path: str


class _File:
    """It is kept only while something waits, or while its last line is unfinished."""

    def __init__(self) -> None:
        self.waiting: deque[Batch] = deque()
        self.open_line: tuple[Peer, str] | None = None  # whose it is
        self.extent: Extent | None = None


class FileWriter:
    """What `open_writer` gives. Iterate over it for WriteFailed and WriteResumed."""

    def __init__(
        self, nursery: trio.Nursery, template: PathTemplate, render: Render, replace: bool
    ) -> None:
        self._nursery = nursery
        self._render = render
        self._replace = replace
        self._path_of = functools.lru_cache(1 << 14)(
            lambda name: template.path(peer=name, source=_SOURCE)
        )
        self._files: dict[bytes, _File] = {}
        self._busy: set[bytes] = set()
        self._failing: dict[bytes, str] = {}
        self._threads = trio.CapacityLimiter(_MAX_OPEN)
        self._progress = trio.lowlevel.ParkingLot()
        self._error: FileChangedError | None = None
        self._post, self._notices = trio.open_memory_channel[WriteFailed | WriteResumed](
            _MAX_NOTICES
        )

    def write(self, batch: Batch) -> None:
        """Queue a batch from an endpoint with `confirm="manual"`, whose credit bounds the queue."""
        self._queue(self._path_of(batch.sender)).waiting.append(batch)

    def touch(self, name: str) -> None:
        """Let that peer's file exist, even if it sends nothing."""
        self._queue(self._path_of(name))

    async def flush(self, *, wait_for_failing: bool = True) -> None:
        """Wait until all is written. Raises FileChangedError."""
        await trio.lowlevel.checkpoint()
        while not self._error and len(self._busy) > (0 if wait_for_failing else len(self._failing)):
            await self._progress.park()
        if self._error:
            raise self._error

    @property
    def unwritten(self) -> list[Batch]:
        return [batch for path in self._busy for batch in self._files[path].waiting]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> WriteFailed | WriteResumed:
        """Raises FileChangedError."""
        try:
            return await self._notices.receive()
        except trio.EndOfChannel:
            raise self._error or StopAsyncIteration from None

    def _queue(self, path: bytes) -> _File:
        file = self._files.get(path) or self._files.setdefault(path, _File())
        if path not in self._busy:
            self._busy.add(path)
            self._nursery.start_soon(self._drain, path, file)
        return file

    async def _drain(self, path: bytes, file: _File) -> None:
        while not self._error:
            try:
                await self._write_group(path, file)
            except FileChangedError as error:
                self._error = error
                self._post.close()
            except OSError as error:
                self._note(path, error.strerror or str(error))
                await trio.sleep(_RETRY)
                continue
            self._note(path, None)
            if not file.waiting:
                self._busy.remove(path)
                if file.open_line is None and not self._replace:
                    del self._files[path]
                return

    async def _write_group(self, path: bytes, file: _File) -> None:
        buffers: list[Buffer] = []
        size = count = 0
        open_line, start_line = file.open_line, False
        for batch in file.waiting:
            if (batch.peer, batch.sender) != open_line and not count:
                start_line = True  # only the file can say whether that takes an LF
            elif open_line not in (None, (batch.peer, batch.sender)):
                buffers.append(b"\n")
            pieces = list(self._render(batch))
            buffers += pieces
            is_open = bool(pieces) and not pieces[-1].endswith(b"\n")
            open_line = (batch.peer, batch.sender) if is_open else None
            size, count = size + sum(map(len, pieces)), count + 1
            if size >= _GROUP_BYTES:
                break
        if self._replace:
            extend = functools.partial(appending.extend, path, buffers, file.extent)
            file.extent = await trio.to_thread.run_sync(extend, limiter=self._threads)
        else:
            append = functools.partial(appending.append, path, buffers, start_line=start_line)
            await trio.to_thread.run_sync(append, limiter=self._threads)
        file.open_line = open_line
        for _ in range(count):
            file.waiting.popleft().confirm()

    def _note(self, path: bytes, reason: str | None) -> None:
        self._progress.unpark_all()
        if self._failing.get(path) == reason:
            return
        name = os.fsdecode(path)
        if reason is None:
            del self._failing[path]
        else:
            self._failing[path] = reason
        with contextlib.suppress(trio.WouldBlock, trio.ClosedResourceError):
            self._post.send_nowait(WriteFailed(name, reason) if reason else WriteResumed(name))


def open_writer(
    template: str | os.PathLike[str], *, render: Render | None = None, replace: bool = False
) -> contextlib.AbstractAsyncContextManager[FileWriter]:
    """Write batches to files for the length of an `async with` block.

    In `template`, {peer} stands for a batch's sender and {source} for `stdin`. `render` gives the
    bytes for a batch, by default `batch.raw`. Files are appended to; with `replace`, each is
    emptied first and must then be left alone. Leaving the block finishes the writes that are under
    way. What still waits stays with its sender, so call `flush` first to have it written.
    """
    paths = PathTemplate(template)

    @contextlib.asynccontextmanager
    async def block() -> AsyncIterator[FileWriter]:
        error: BaseException | None = None
        async with trio.open_nursery() as nursery:
            try:
                yield FileWriter(nursery, paths, render or _raw, replace)
            except BaseException as caught:
                error = caught  # raised outside, so that the nursery does not wrap it in a group
            nursery.cancel_scope.cancel()
        if error is not None:
            raise error

    return block()


def _raw(batch: Batch) -> list[Buffer]:
    return [batch.raw]
