"""The `with` block of a blocking endpoint, and the thread that it runs in."""

import atexit
import concurrent.futures
import contextlib
import os
import sys
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import trio
from anyio.from_thread import BlockingPortal, start_blocking_portal

from ..api import connector, listener
from ..api.endpoint import Endpoint
from .endpoint import BlockingConnector, BlockingEndpoint, BlockingListener

_E = TypeVar("_E", bound=Endpoint)
_B = TypeVar("_B", bound=BlockingEndpoint[Any])
_P = ParamSpec("_P")

_inherited: list[object] = []  # in a forked child, where closing them would wait for no thread


class _Block(Generic[_E, _B]):
    def __init__(
        self,
        link: contextlib.AbstractAsyncContextManager[_E],
        wrap: Callable[[BlockingPortal, _E], _B],
    ) -> None:
        self._link = link
        self._wrap = wrap
        self._stack = contextlib.ExitStack()
        self._opened: concurrent.futures.Future[_B] = concurrent.futures.Future()
        self._leaving = trio.Event()
        self._error: BaseException | None = None  # with which the caller leaves
        self._process = os.getpid()
        self._leaving_lock = threading.Lock()
        self._has_left = False
        self._finalizer: Any = None

    def __enter__(self) -> _B:
        with contextlib.ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal("trio"))
            self._life = self._portal.start_task_soon(self._live)
            endpoint = self._opened.result()
            self._stack, self._process = stack.pop_all(), os.getpid()
        # A daemon thread still runs during these, and is frozen soon after.
        atexit.register(self._leave, None)
        if "multiprocessing.util" in sys.modules:  # whose children may end without `atexit`
            from multiprocessing import parent_process, util

            if parent_process() is not None:
                self._finalizer = util.Finalize(None, self._leave, [None], exitpriority=0)
        return endpoint

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._leave(error)

    def _leave(self, error: BaseException | None) -> None:
        if self._process != os.getpid():
            _inherited.append(self._stack)
            return
        # The interpreter may begin to exit while another thread is here, and must wait for it.
        with self._leaving_lock:
            try:
                if not self._has_left:
                    self._has_left = True
                    self._close(error)
            finally:
                atexit.unregister(self._leave)
                if self._finalizer is not None:
                    self._finalizer.cancel()

    def _close(self, error: BaseException | None) -> None:
        with self._stack:
            self._error = error
            self._opened.result()._stop_sending()
            self._portal.call(self._leaving.set)
            if (raised := self._life.result()) is not None and raised is not error:
                raise raised

    async def _live(self) -> BaseException | None:
        """In the Trio thread. Returns what the block raised: a SystemExit would end the thread."""
        try:
            async with self._link as endpoint:
                wrapped = self._wrap(self._portal, endpoint)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(wrapped._serve)
                    self._opened.set_result(wrapped)
                    await self._leaving.wait()
                    nursery.cancel_scope.cancel()
                wrapped._catch_up()
                if self._error is not None:
                    raise self._error
        except trio.Cancelled:
            raise
        except BaseException as raised:
            if not self._opened.done():
                self._opened.set_exception(raised)
            return raised
        return None


def _through_portal(
    opener: Callable[Concatenate[str, _P], contextlib.AbstractAsyncContextManager[_E]],
    wrap: Callable[[BlockingPortal, _E], _B],
) -> Callable[Concatenate[str, _P], contextlib.AbstractContextManager[_B]]:
    def open_blocking(
        where: str, /, *args: _P.args, **options: _P.kwargs
    ) -> contextlib.AbstractContextManager[_B]:
        """Takes the arguments of its Trio namesake, and gives a `with` block."""
        return _Block(opener(where, *args, **options), wrap)

    return open_blocking


connect = _through_portal(connector.connect, BlockingConnector)
listen = _through_portal(listener.listen, BlockingListener)
