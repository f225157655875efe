"""The thread that has a handler's link.

Nobody waits for it without a deadline, and not at all while it starts: `dictConfig` holds the
logging module's lock then, which this thread may need.
"""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Final

import trio

from ..api.connector import Connector
from ..api.errors import UnconfirmedError, printable
from ..core.events import DialFailed, Linked, StateFailing
from ..runtime.nurseries import plain_nursery
from ..runtime.threads import in_thread
from ..runtime.waking import Wakeup
from ..store.errors import StateError, StateInUseError
from .tray import Tray, report

Open = Callable[[Path | None], contextlib.AbstractAsyncContextManager[Connector]]

_GATHER: Final = 0.002  # each waking takes the interpreter from the program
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
        self._is_closing = False
        self._closing = trio.Event()
        self._patience = trio.CancelScope()  # around a wait for space
        self._steps = 0  # which show whoever closes it that it is at work
        self._trouble = "nobody confirmed them"
        self.thread = threading.Thread(target=self._main, name="chatterd-trio log", daemon=True)

    # In the program's threads

    def ring(self) -> None:
        if self._token is not None:
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._answer_ring)

    def flush(self, timeout: float) -> None:
        self._flushes.append((done := threading.Event(), timeout))
        self.ring()
        done.wait(timeout * self.thread.is_alive())

    def close(self) -> None:
        self._tray.close()
        self._is_closing = True
        self.ring()
        steps = None
        while self.thread.is_alive() and steps != (steps := self._steps):
            self.thread.join(self._linger + _LAST_WORDS)

    # In its own

    def _main(self) -> None:
        lost = 0
        try:
            lost = trio.run(self._run)
        finally:
            self._tray.close()
            if lost := lost + self._tray.discard():
                report(f"{lost} log records are lost: {printable(self._trouble)}")

    def _answer_ring(self) -> None:
        self._wakeup.wake()
        if self._is_closing:
            self._closing.set()
            self._patience.deadline = min(self._patience.deadline, self._give_up_at())

    def _give_up_at(self) -> float:
        return trio.current_time() + (self._linger if self._is_closing else float("inf"))

    async def _run(self) -> int:
        """Returns how many records the link had taken, and has lost."""
        self._token = trio.lowlevel.current_trio_token()
        try:
            return await self._run_link()
        except StateError as error:
            report(f"{error}. The log goes on without it")
            self._state = None
        return await self._run_link()

    async def _run_link(self) -> int:
        try:
            async with plain_nursery() as nursery, self._open_first_free() as link:
                nursery.start_soon(self._listen, link, nursery)
                nursery.start_soon(self._show_progress, link)
                if not await self._carry(link, nursery):
                    await link.abandon()
        except UnconfirmedError:
            pass
        return 0 if self._state else link.statistics().unconfirmed_messages

    @contextlib.asynccontextmanager
    async def _open_first_free(self) -> AsyncIterator[Connector]:
        """Processes that share one state directory each get a folder in it."""
        async with contextlib.AsyncExitStack() as stack:
            for number in itertools.count(1):
                with contextlib.suppress(StateInUseError):
                    link = await stack.enter_async_context(self._open_link(self._folder(number)))
                    break
            yield link

    def _folder(self, number: int) -> Path | None:
        return self._state / str(number) if self._state and number > 1 else self._state

    async def _carry(self, link: Connector, nursery: trio.Nursery) -> bool:
        """Until it is closed. Returns whether the link has taken all."""
        while not (self._is_closing and self._tray.is_empty):
            if self._tray.is_empty:
                while self._flushes:
                    nursery.start_soon(_flush, link, *self._flushes.pop())
                await self._wakeup.wait()
                await trio.sleep(_GATHER * (not self._flushes))
                continue
            with trio.move_on_at(self._give_up_at()) as self._patience:
                try:
                    await link.send_lines(b"")
                except trio.ClosedResourceError:
                    return False
            if self._patience.cancelled_caught:
                return False
            await link.send_batch(self._tray.take(link.send_space))
        return True

    async def _show_progress(self, link: Connector) -> None:
        if not self._is_closing:
            await self._closing.wait()
        before = None
        while True:
            now = link.statistics()
            self._steps += before != (before := (now.messages_sent, now.unconfirmed_messages))
            await trio.sleep(_LAST_WORDS / 2)

    async def _listen(self, link: Connector, nursery: trio.Nursery) -> None:
        async for event in link:
            if isinstance(event, DialFailed):
                self._trouble = event.reason
            elif isinstance(event, StateFailing):
                report(f"cannot write to the log's state directory: {event.reason}")
            elif isinstance(event, Linked):
                self._trouble = "the collector has not confirmed them"
                if self._state is not None:
                    nursery.start_soon(self._send_what_others_left, self._state)

    async def _send_what_others_left(self, state: Path) -> None:
        for folder in (state, *await in_thread(lambda: list(state.glob("[0-9]*")))):
            with contextlib.suppress(StateError, UnconfirmedError):
                async with self._open_link(folder) as link:
                    await link.flush()


async def _flush(link: Connector, done: threading.Event, timeout: float) -> None:
    with trio.move_on_after(timeout), contextlib.suppress(UnconfirmedError, StateError):
        await (link.sync() if link.spool else link.flush())
    done.set()
