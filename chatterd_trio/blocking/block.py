"""The life of a blocking endpoint, and the thread that it runs in."""

import concurrent.futures
import contextlib
import os
import threading
from collections.abc import Callable
from typing import Any, Final, Generic, ParamSpec, TypeVar

import trio
from anyio.from_thread import start_blocking_portal

from ..api import connector, listener
from ..api.held_block import E, HeldBlock
from ..api.help_text import pose_as
from ..runtime.exiting import call_at_exit
from ..runtime.station import Station
from .endpoint import BlockingConnector, BlockingEndpoint, BlockingListener, Leave

_B = TypeVar("_B", bound=BlockingEndpoint[Any])
_P = ParamSpec("_P")

# The link may be up before the caller has reached its next line, which is often `serve`.
_TIME_TO_SERVE: Final = 0.25

_inherited: list[object] = []  # in a forked child, where closing them would wait for no thread


class _Block(Generic[E, _B]):
    def __init__(
        self,
        block: contextlib.AbstractAsyncContextManager[E],
        wrap: Callable[[E, trio.Nursery, Leave], _B],
    ) -> None:
        self._held = HeldBlock(block)
        self._wrap = wrap
        self._opened: concurrent.futures.Future[_B] = concurrent.futures.Future()
        self._process = os.getpid()
        self._leaving_lock = threading.RLock()  # since a signal handler may close it too
        self._has_left = False

    def open(self) -> _B:
        with contextlib.ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal("trio"))
            self._life = self._portal.start_task_soon(self._live)
            endpoint = self._opened.result()
            self._stack = stack.pop_all()
        self._forget_exit = call_at_exit(lambda: self._leave(None))
        return endpoint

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
                self._forget_exit()

    def _close(self, error: BaseException | None) -> None:
        endpoint = self._opened.result()

        def leave() -> None:
            endpoint._add_staged()
            self._held.leave(error)

        with self._stack:
            endpoint._stop_sending()
            self._portal.call(leave)
            if (raised := self._life.result()) is not None:
                raise raised

    async def _live(self) -> BaseException | None:
        def on_open(endpoint: E) -> None:
            endpoint._node.answering.put_off_refusing()
            calls.start_soon(_end_time_to_serve, endpoint._station)
            self._opened.set_result(self._wrap(endpoint, calls, self._leave))

        async with trio.open_nursery() as calls:
            try:
                raised = await self._held.live(on_open)
            finally:
                if self._opened.done():
                    self._opened.result()._end()
            await trio.lowlevel.checkpoint()  # for calls that the closing has given their result
            calls.cancel_scope.cancel()
        if not self._opened.done():
            self._opened.set_exception(raised or trio.ClosedResourceError())
        return raised


async def _end_time_to_serve(station: Station) -> None:
    await trio.sleep(_TIME_TO_SERVE)
    station.node.answering.decide()
    station.carry_out_soon()


def _through_portal(
    opener: Callable[_P, contextlib.AbstractAsyncContextManager[E]],
    wrap: Callable[[E, trio.Nursery, Leave], _B],
    returns: str,
) -> Callable[_P, _B]:
    def open_blocking(*args: _P.args, **options: _P.kwargs) -> _B:
        return _Block(opener(*args, **options), wrap).open()

    doc = """for threads that may block.

    The endpoint is open when this returns. Use it in a `with` block, or call its `close`. One that
    is still open when the interpreter exits is closed then.
    """
    pose_as(open_blocking, opener, returns, doc)
    return open_blocking


connect = _through_portal(connector.connect, BlockingConnector, "BlockingConnector")
listen = _through_portal(listener.listen, BlockingListener, "BlockingListener")
