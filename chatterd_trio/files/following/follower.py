"""The task that follows files: from changes to reads, and from lines to the spool."""

import contextlib
import math
import os
from collections.abc import AsyncIterator, Iterable
from typing import TYPE_CHECKING, Final, Self

import trio

from ...runtime.nurseries import plain_nursery
from ...runtime.threads import in_thread
from .surroundings import FileNotice
from .tracker import Harvest, Tracker
from .watching import Watcher

if TYPE_CHECKING:
    from ...api.state import Spool

_GROUP: Final = "follow"
_SCAN_PERIOD: Final = 2.0  # for what inotify does not tell, as on NFS
_SCAN_SHARE: Final = 3  # in a busy folder, a scan waits so many times as long as the last took
_WAITING_PERIOD: Final = 0.25
_GATHER: Final = 0.002  # between small reads, so that a steady writer costs few of them
_ROUND_BYTES: Final = 4 << 20
_SMALL_ROUND: Final = 256 << 10
_MAX_NOTICES: Final = 65536


class Follower:
    """What `open_follower` gives. Iterate over it for each FileNotice."""

    def __init__(self, spool: "Spool", tracker: Tracker, watcher: Watcher) -> None:
        self._spool = spool
        self._tracker = tracker
        self._watcher = watcher
        self._post, self._notices = trio.open_memory_channel[FileNotice](_MAX_NOTICES)
        self._scan_at = self._scan_not_before = -math.inf
        self._has_said_problem = False
        self.is_blocked = False  # by a full spool

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> FileNotice:
        return await self._notices.receive()

    async def _run(self) -> None:
        with contextlib.suppress(trio.ClosedResourceError):  # the endpoint sends no more
            while True:
                await self._look()
                spool, due = self._spool, self._tracker.due
                spaces = {name: space for name in due if (space := spool.space(name)) > 0}
                self.is_blocked = len(spaces) < len(due) and spool.is_full
                harvest = await in_thread(self._tracker.read, spaces, _ROUND_BYTES)
                if (size := self._keep(harvest)) >= _ROUND_BYTES // 2:
                    await spool.let_peers_catch_up()
                if not any(spool.space(name) > 0 for name in due):
                    await self._wait(is_trickle=0 < size < _SMALL_ROUND)

    async def _look(self) -> None:
        written, is_more = self._watcher.take()
        now = trio.current_time()
        if is_more or self._tracker.has_strangers_in(written):
            self._scan_at = min(self._scan_at, self._scan_not_before)
        if now < self._scan_at:
            if written or self._tracker.is_waiting:
                await in_thread(lambda: self._tracker.look(written, now, at_all=False))
            return
        has_new_folders = await in_thread(self._scan, written, now)
        end = trio.current_time()
        self._scan_not_before = end + _SCAN_SHARE * (end - now)
        period = _WAITING_PERIOD if self._tracker.has_doubts else _SCAN_PERIOD
        self._scan_at = end if has_new_folders else max(end + period, self._scan_not_before)
        if (problem := self._watcher.problem) and not self._has_said_problem:
            self._has_said_problem = True
            self._say(FileNotice("inotify", f"failed, so some files are read every 2 s: {problem}"))

    def _scan(self, written: set[str], now: float) -> bool:
        self._tracker.look(written, now, at_all=True)
        return self._watcher.watch(self._tracker.folders())

    def _keep(self, harvest: Harvest) -> int:
        """The lines, and the places behind them, go into one commit."""
        self._spool.add(b"")  # which raises now if any would
        for lines, source in harvest.lines:
            self._spool.add(lines, source)
        for path, note in harvest.notes.items():
            self._spool.bookmark(_GROUP, path, note)
        for notice in harvest.notices:
            self._say(notice)
        return sum(len(lines) for lines, _ in harvest.lines)

    def _say(self, notice: FileNotice) -> None:
        with contextlib.suppress(trio.WouldBlock):
            self._post.send_nowait(notice)

    async def _wait(self, *, is_trickle: bool) -> None:
        tracker, since = self._tracker, trio.current_time()
        until = min(self._scan_at, since + _WAITING_PERIOD if tracker.is_waiting else math.inf)
        if not tracker.due:
            with trio.move_on_at(until):
                await self._watcher.wait()
            if is_trickle:
                await trio.sleep_until(since + _GATHER)
            return
        # Rotations must be followed all the same, but a busy writer must not make us spin.
        with trio.move_on_at(min(until, since + _WAITING_PERIOD / 5)):
            await self._spool.wait_for_space(tracker.due)


def open_follower(
    patterns: Iterable[str | os.PathLike[str]], spool: "Spool | None"
) -> contextlib.AbstractAsyncContextManager[Follower]:
    """Send the lines of each file that a glob matches, for the length of an `async with` block.

    `spool` is the endpoint's, and keeps the lines and the places behind them. So each line is sent
    once, through rotations and restarts. Only one follower may run on a spool at a time.
    """
    if isinstance(patterns, str | os.PathLike):
        raise TypeError("open_follower takes a list of globs")
    if spool is None:
        raise ValueError("following files needs an endpoint with a state directory")
    absolute = [os.path.abspath(pattern) for pattern in patterns]

    @contextlib.asynccontextmanager
    async def block() -> AsyncIterator[Follower]:
        tracker = Tracker(absolute, spool.bookmarks(_GROUP), never=spool.path)
        with contextlib.closing(tracker), contextlib.closing(Watcher()) as watcher:
            async with plain_nursery() as nursery:
                follower = Follower(spool, tracker, watcher)
                nursery.start_soon(follower._run)
                yield follower

    return block()
