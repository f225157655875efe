"""The thread that has a handler's link.

Nobody waits for it without a deadline, and not at all while it starts: `dictConfig` holds the
logging module's lock then, which this thread may need.
"""

import contextlib
import math
import threading
from collections import deque
from pathlib import Path
from typing import Final

import trio

from ..api.connector import Connector
from ..api.errors import UnconfirmedError, for_exception
from ..core.events import DialFailed, Linked, StateFailing
from ..runtime.nurseries import plain_nursery
from ..runtime.threads import in_thread
from ..runtime.waking import Wakeup
from ..store.errors import StateError
from .journal import BOOKMARKS, Journal
from .leftovers import Folders, Open
from .tray import Tray, report

_GATHER: Final = 0.002  # each waking takes the interpreter from the program
_PATIENCE: Final = 10.0  # with failing dials, before that is said
_LEFTOVERS_PERIOD: Final = 5.0
_LAST_WORDS: Final = 1.0
_MAX_FLUSHES: Final = 1024


class Courier:
    def __init__(self, tray: Tray, open_link: Open, state: Path | None, linger: float) -> None:
        self._tray = tray
        self._open_link = open_link
        self._state = state
        self._linger = linger
        self._token: trio.lowlevel.TrioToken | None = None
        self._wakeup = Wakeup()
        self._flushes: deque[tuple[threading.Event, float]] = deque(maxlen=_MAX_FLUSHES)
        self._is_closing = self._is_idle = self._has_failed_to_flush = self._is_tidying = False
        self._closing = trio.Event()
        self._patience = trio.CancelScope()  # around any wait for the collector
        self._steps = 0  # which show whoever closes it that it is at work
        self._taken = self._unconfirmed = 0
        self._dial_failure: str | None = None
        self.thread = threading.Thread(target=self._main, name="chatterd-trio log", daemon=True)

    @property
    def _trouble(self) -> str:
        return for_exception(self._dial_failure or "the collector has not confirmed them")

    # In the program's threads

    def ring(self) -> None:
        if self._token is not None:
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._answer_ring)

    def ring_if_idle(self) -> None:
        if self._is_idle:
            try:
                self._is_idle = False
                self.ring()
            except BaseException:  # from a signal handler
                self._is_idle = True
                raise

    def flush(self, timeout: float) -> bool:
        """Returns whether all is confirmed, or on disk."""
        self._flushes.append((done := threading.Event(), timeout))
        self.ring()
        return done.wait(timeout * self.thread.is_alive())

    def flush_or_say_so(self, timeout: float) -> None:
        """Once that has failed, it is not tried again."""
        if not (self._has_failed_to_flush or self.flush(timeout)):
            self._has_failed_to_flush = True
            report(f"the log's last records may be lost: {self._trouble}")

    def close(self) -> None:
        self._tray.close()
        self._is_closing = True
        self.ring()
        steps = None
        while self.thread.is_alive() and steps != (steps := self._steps):
            self.thread.join(self._linger + _LAST_WORDS)

    # In its own

    def _main(self) -> None:
        try:
            trio.run(self._run)
        finally:
            self._tray.close()
            held, dropped = self._tray.count_left()
            left, journal = self._unconfirmed + held, self._tray.journal
            if self._state is not None and left:
                report(f"{left} log records wait in {self._state}: {self._trouble}")
            if lost := dropped + left * (self._state is None):
                report(f"{lost} log records are lost: {self._trouble}")
            if journal is not None:
                if not (left and self._state):
                    journal.delete()
                journal.close()

    def _answer_ring(self) -> None:
        self._wakeup.wake()
        if self._is_closing and not self._closing.is_set():
            self._closing.set()
            self._patience.deadline = trio.current_time() + self._linger

    def _patiently(self) -> trio.CancelScope:
        self._patience = trio.move_on_after(self._linger if self._is_closing else math.inf)
        return self._patience

    async def _run(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        if self._state is not None:
            try:
                return await self._run_link(Folders(self._state, self._open_link))
            except StateError as error:
                report(f"{error}. The log goes on without it")
                self._state = None
        await self._run_link(None)

    async def _run_link(self, folders: Folders | None) -> None:
        block = folders.open_first_free() if folders else self._open_link(None)
        link = None
        with contextlib.suppress(UnconfirmedError):
            async with plain_nursery() as nursery, block as link:
                nursery.start_soon(self._listen, link)
                nursery.start_soon(self._show_progress, link)
                if folders is not None:
                    await self._begin_with_state(link, folders, nursery)
                if not await self._carry(link, nursery):
                    await link.abandon()
                elif folders is not None:
                    with self._patiently():
                        await folders.send_leftovers(link, also_in_others=not self._dial_failure)
        self._unconfirmed = link.statistics().unconfirmed_messages if link else 0

    async def _begin_with_state(
        self, link: Connector, folders: Folders, nursery: trio.Nursery
    ) -> None:
        async def keep_looking() -> None:
            while True:
                await folders.send_leftovers(link, also_in_others=not self._dial_failure)
                await trio.sleep(_LEFTOVERS_PERIOD)

        if (journal := self._tray.journal) is not None:
            journal.give_to(folders.ours)
        folders.forget_deleted(link)
        with self._patiently():  # they are older than ours, and go first
            await folders.send_leftovers(link, also_in_others=False)
        nursery.start_soon(keep_looking)

    async def _carry(self, link: Connector, nursery: trio.Nursery) -> bool:
        """Until it is closed. Returns whether the link has taken all."""
        while not (self._is_closing and self._tray.is_empty):
            flushes = len(self._flushes)  # before the look, so that their records are seen
            self._is_idle = True  # likewise, so that we or the next record's thread see the other
            if self._tray.is_empty:
                for _ in range(flushes):
                    nursery.start_soon(_flush, link, *self._flushes.popleft())
                await self._wakeup.wait()
                await trio.sleep(0 if self._flushes or self._tray.was_busy else _GATHER)
                continue
            self._is_idle = False
            with self._patiently() as patience:
                try:
                    await link.send_lines(b"")
                except trio.ClosedResourceError:
                    return False
            if patience.cancelled_caught:
                return False
            await link.send_batch(records := self._tray.take(link.send_space))
            self._taken += len(records)
            if link.spool is not None and (journal := self._tray.journal) is not None:
                link.spool.bookmark(BOOKMARKS, journal.path.name, self._taken)
            self._tidy_soon(link, nursery)
        return True

    def _tidy_soon(self, link: Connector, nursery: trio.Nursery) -> None:
        async def tidy(journal: Journal, taken: int) -> None:
            with contextlib.suppress(StateError):
                if link.spool is not None:
                    await link.sync()
                await in_thread(journal.delete_spent_segments, taken)
            self._is_tidying = False

        journal = self._tray.journal
        if journal is not None and journal.has_spent_segment(self._taken) and not self._is_tidying:
            self._is_tidying = True
            nursery.start_soon(tidy, journal, self._taken)

    async def _show_progress(self, link: Connector) -> None:
        if not self._is_closing:
            await self._closing.wait()
        before = None
        while True:
            now = link.statistics()
            self._steps += before != (before := (now.messages_sent, now.unconfirmed_messages))
            await trio.sleep(_LAST_WORDS / 2)

    async def _listen(self, link: Connector) -> None:
        complain_at = math.inf
        async for event in link:
            if isinstance(event, DialFailed):
                if self._dial_failure is None:
                    complain_at = trio.current_time() + _PATIENCE
                self._dial_failure = event.reason
                if trio.current_time() >= complain_at:
                    complain_at = math.inf
                    report(f"cannot reach the log's collector: {self._trouble}")
            elif isinstance(event, StateFailing):
                report(f"cannot write to the log's state directory: {event.reason}")
            elif isinstance(event, Linked):
                self._dial_failure = None


async def _flush(link: Connector, done: threading.Event, timeout: float) -> None:
    with trio.move_on_after(timeout), contextlib.suppress(UnconfirmedError, StateError):
        await (link.sync() if link.spool else link.flush())
        done.set()
