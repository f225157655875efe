"""From batches to files. A batch is confirmed when it is synced to disk.

Each file that has something waiting has a task, which writes all of that in one step while the next
group gathers. So a file that cannot be written holds up only those who send to it.
"""

import contextlib
import errno
import functools
import itertools
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TYPE_CHECKING, Final, Self

import attrs
import trio

from ..core.messages import Batch, Origin
from ..core.spool.changes import seen_key
from ..runtime.nurseries import plain_nursery
from ..runtime.threads import in_thread
from ..store.appends import GROUP
from ..store.errors import StateError
from . import appending
from .appending import Buffer, Extent, FileChangedError, Rendered
from .paths import PathTemplate

if TYPE_CHECKING:
    from ..api.state import Spool

__all__ = ["FileChangedError", "FileWriter", "WriteFailed", "WriteResumed", "open_writer"]

Render = Callable[[Batch], Iterable[Buffer]]

_MAX_OPEN: Final = 16
_MAX_FILES: Final = 16384  # for each sender
_MAX_PLANS: Final = 3  # beyond which some other program must be writing to the file too
_GROUP_BYTES: Final = 8 << 20
_RETRY: Final = 1.0
_MAX_NOTICES: Final = 4096


@attrs.frozen
class WriteFailed:
    """What is for this file waits, and is tried again every second. It is said once a reason."""

    path: str
    reason: str


@attrs.frozen
class WriteResumed:
    """A file that had failed is being written again."""

    path: str


class _File:
    """It is kept only while something waits, or while its last line is unfinished."""

    def __init__(self) -> None:
        self.waiting: deque[Batch] = deque()
        self.open_line: tuple[str, Origin] | None = None  # whose it is
        self.extent: Extent | None = None


class FileWriter:
    """What `open_writer` gives. Iterate over it for WriteFailed and WriteResumed."""

    def __init__(
        self,
        nursery: trio.Nursery,
        template: PathTemplate,
        render: Render,
        replace: bool,
        spool: "Spool | None",
    ) -> None:
        self._nursery = nursery
        self._render = render
        self._replace = replace
        self._spool = spool
        self._path_of = functools.lru_cache(1 << 14)(template.path)
        self._files: dict[bytes, _File] = {}
        self._made: dict[str, set[bytes]] = {}  # for the followed files of each sender
        self._busy: set[bytes] = set()
        self._failing: dict[bytes, str] = {}
        self._turns = trio.CapacityLimiter(_MAX_OPEN)
        self._progress = trio.lowlevel.ParkingLot()
        self._progress_at = 0.0
        self._error: FileChangedError | StateError | None = None
        self._post, self._notices = trio.open_memory_channel[WriteFailed | WriteResumed](
            _MAX_NOTICES
        )

    def write(self, batch: Batch) -> None:
        """Queue a batch from an endpoint with `confirm="manual"`, whose credit bounds the queue."""
        self._queue(self._path_of(batch.sender, batch.source)).waiting.append(batch)

    def touch(self, name: str) -> None:
        """Let that peer's file exist, even if it sends nothing."""
        self._queue(self._path_of(name, None))

    async def flush(self, *, wait_for_failing: bool = True) -> None:
        """Wait until all is written. Raises FileChangedError or StateError."""
        await trio.lowlevel.checkpoint()
        while not self._error and len(self._busy) > (0 if wait_for_failing else len(self._failing)):
            await self._progress.park()
        if self._error:
            raise self._error

    @property
    def unwritten(self) -> list[Batch]:
        """What is still queued, and so is not confirmed."""
        return [batch for path in self._busy for batch in self._files[path].waiting]

    @property
    def failing(self) -> list[WriteFailed]:
        """The files that cannot be written for now."""
        return [WriteFailed(os.fsdecode(path), reason) for path, reason in self._failing.items()]

    @property
    def stalled_for(self) -> float:
        """The seconds for which something has waited, and no write has come to an end."""
        return trio.current_time() - self._progress_at if self._busy else 0.0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> WriteFailed | WriteResumed:
        """Raises FileChangedError or StateError."""
        try:
            return await self._notices.receive()
        except trio.EndOfChannel:
            raise self._error or StopAsyncIteration from None

    def _queue(self, path: bytes) -> _File:
        file = self._files.get(path) or self._files.setdefault(path, _File())
        if not self._busy:
            self._progress_at = trio.current_time()
        if path not in self._busy:
            self._busy.add(path)
            self._nursery.start_soon(self._drain, path, file)
        return file

    async def _drain(self, path: bytes, file: _File) -> None:
        while not self._error:
            try:
                async with self._turns:
                    await self._write_group(path, file)
            except (FileChangedError, StateError) as error:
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
        if file.waiting and file.waiting[0].source is not None:
            await self._count_file(file.waiting[0].sender, path)
        parts: list[Rendered] = []
        size = count = 0
        open_line, start_line = file.open_line, False
        for batch in file.waiting:
            if _whose(batch) != open_line and not count and not self._replace:
                start_line = True  # only the file can say whether that takes an LF
            elif open_line not in (None, _whose(batch)):
                parts.append(Rendered([b"\n"]))
            pieces = list(self._render(batch))
            seen = seen_key(batch.sender, batch.origin.id)
            parts.append(Rendered(pieces, seen, batch.number, len(batch)))
            is_open = bool(pieces) and not pieces[-1].endswith(b"\n")
            open_line = _whose(batch) if is_open else None
            size, count = size + sum(map(len, pieces)), count + 1
            if size >= _GROUP_BYTES:
                break
        buffers = [buffer for part in parts for buffer in part.buffers]
        if self._replace:
            file.extent = await in_thread(appending.extend, path, buffers, file.extent)
        else:
            await self._append(path, parts, buffers, start_line)
        file.open_line = open_line
        for _ in range(count):
            file.waiting.popleft().confirm()
        if self._spool is not None and not self._replace:  # stored together with the confirmations
            self._spool.bookmark(GROUP, os.fsdecode(path), None)

    async def _append(
        self, path: bytes, parts: list[Rendered], buffers: list[Buffer], start_line: bool
    ) -> None:
        for plans in itertools.count(1):
            planned = None
            if self._spool is not None:
                intent, extent = await in_thread(appending.plan, path, parts, start_line)
                self._spool.bookmark(GROUP, os.fsdecode(path), intent)
                await self._spool.sync()
                planned = extent if plans < _MAX_PLANS else None
            if await in_thread(appending.append, path, buffers, start_line, planned):
                return

    async def _count_file(self, sender: str, path: bytes) -> None:
        """A peer names its own files, and must not use up the disk's inodes. Raises OSError."""
        made = self._made.setdefault(sender, set())
        if path not in made and len(made) >= _MAX_FILES:
            made -= await in_thread(_missing, list(made))
            if len(made) >= _MAX_FILES:
                raise OSError(errno.EDQUOT, f"its peer has {_MAX_FILES} files already")
        made.add(path)

    def _note(self, path: bytes, reason: str | None) -> None:
        self._progress_at = trio.current_time()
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


def _whose(batch: Batch) -> tuple[str, Origin]:
    """A line goes on only within one origin, and so never in a later run of its sender."""
    return batch.sender, batch.origin


def _missing(paths: list[bytes]) -> set[bytes]:
    return set(itertools.filterfalse(os.path.exists, paths))


def open_writer(
    template: str | os.PathLike[str],
    *,
    render: Render | None = None,
    replace: bool = False,
    spool: "Spool | None" = None,
) -> contextlib.AbstractAsyncContextManager[FileWriter]:
    """Write batches to files for the length of an `async with` block.

    In `template`, {peer} stands for a batch's sender and {source} for its source, or `stdin`.
    `render` gives the bytes for a batch, by default `batch.raw`. Files are appended to; with
    `replace`, each is emptied first and must then be left alone. With the endpoint's `spool`, no
    kill repeats or tears a line. Leaving the block finishes the writes that are under way. What
    still waits stays with its sender, so call `flush` first to have it written.
    """
    paths = PathTemplate(template)

    @contextlib.asynccontextmanager
    async def block() -> AsyncIterator[FileWriter]:
        async with plain_nursery() as nursery:
            yield FileWriter(nursery, paths, render or _raw, replace, spool)

    return block()


def _raw(batch: Batch) -> list[Buffer]:
    return [batch.raw]
