"""A state directory that processes share. Each has a folder in it, and sends what others left."""

import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import trio

from ..api.connector import Connector
from ..api.errors import UnconfirmedError
from ..runtime.threads import in_thread
from ..store.errors import StateError, StateInUseError
from .journal import BOOKMARKS, Journal

Open = Callable[[Path | None], contextlib.AbstractAsyncContextManager[Connector]]


class Folders:
    def __init__(self, state: Path, open_link: Open) -> None:
        self._state = state
        self._open_link = open_link
        self._sending = trio.Lock()
        self.ours = 0

    def _open(self, number: int) -> contextlib.AbstractAsyncContextManager[Connector]:
        return self._open_link(self._state / str(number) if number > 1 else self._state)

    @contextlib.asynccontextmanager
    async def open_first_free(self) -> AsyncIterator[Connector]:
        """Raises StateError."""
        async with contextlib.AsyncExitStack() as stack:
            link = None
            while link is None:
                self.ours += 1
                with contextlib.suppress(StateInUseError):
                    link = await stack.enter_async_context(self._open(self.ours))
            yield link

    async def send_leftovers(self, link: Connector, *, also_in_others: bool) -> None:
        """Those of another folder must go through its spool, which may have some of them."""
        async with self._sending:
            for journal in Journal.each_left_in(self._state):
                with (
                    contextlib.closing(journal),
                    contextlib.suppress(
                        OSError, StateError, UnconfirmedError, trio.ClosedResourceError
                    ),
                ):
                    if (folder := journal.folder) is None or folder == self.ours:
                        journal.give_to(self.ours)
                        await self._spool(journal, link)
                        await link.sync()
                        journal.delete()
                    elif also_in_others:
                        async with self._open(folder) as other:
                            await self._spool(journal, other)
                            await other.flush()
                        journal.delete()

    async def _spool(self, journal: Journal, link: Connector) -> None:
        spool = link.spool
        assert spool is not None
        segments = journal.read(spool.bookmarks(BOOKMARKS).get(journal.path.name, 0))
        while segment := await in_thread(lambda: next(segments, None)):
            await link.send_batch(segment[0])
            spool.bookmark(BOOKMARKS, journal.path.name, segment[1])

    def forget_deleted(self, link: Connector) -> None:
        assert link.spool is not None
        for name in list(link.spool.bookmarks(BOOKMARKS)):
            if not (self._state / "journal" / name).exists():
                link.spool.bookmark(BOOKMARKS, name, None)
