"""An endpoint's methods, for threads that may block."""

import concurrent.futures
import functools
from collections.abc import Awaitable, Callable, Iterable
from typing import Final, Generic, Self, TypeVar

import trio
from anyio.from_thread import BlockingPortal

from ..api.connector import Connector
from ..api.crossing import Crossing
from ..api.endpoint import Endpoint
from ..api.listener import Listener
from ..core.batching import Sendable, encode_batch, encode_message, size_of
from ..core.events import Batch, Event, Notice
from ..core.peer import Peer
from ..core.statistics import Statistics
from ..runtime.trace import is_tracing
from ..wire.records import PER_MESSAGE
from .fetching import MOMENT, Fetching
from .staging import Staging

_E = TypeVar("_E", bound=Endpoint)
_T = TypeVar("_T")

# Sends queue this part of the buffer on the caller's side before they ask for space again.
_STAGED_SHARE: Final = 8
_HAS_LEFT: Final = "this endpoint's block has been left"


class BlockingEndpoint(Generic[_E]):
    """Like `Endpoint`. Any threads may send, and one at a time may receive.

    A call that waits takes a `timeout` in seconds; on TimeoutError it has sent or taken nothing.
    Once the block has been left, every call raises trio.ClosedResourceError.
    """

    def __init__(self, portal: BlockingPortal, endpoint: _E) -> None:
        self._portal = portal
        self._endpoint = endpoint
        self._crossing = Crossing(endpoint)
        self._token = trio.lowlevel.current_trio_token()
        self._staging = Staging()
        self._fetching = Fetching(endpoint)
        self._has_left = False

    @property
    def name(self) -> str:
        return self._endpoint.name

    # Sending

    def send(
        self, message: Sendable, *, to: Peer | None = None, timeout: float | None = None
    ) -> None:
        data = encode_message(message)
        self._send([data], len(data) + PER_MESSAGE, to, timeout)

    def send_batch(
        self, messages: Iterable[Sendable], *, to: Peer | None = None, timeout: float | None = None
    ) -> None:
        items = encode_batch(messages)
        self._send(items, size_of(items), to, timeout)

    def send_nowait(self, message: Sendable, *, to: Peer | None = None) -> None:
        """Raises trio.WouldBlock in place of waiting."""
        if not is_tracing.get():
            self._call_now(lambda: self._endpoint.send_nowait(message, to=to))

    def send_lines(
        self, data: bytes, *, to: Peer | None = None, timeout: float | None = None
    ) -> None:
        if not is_tracing.get():
            self._call(timeout, lambda: self._endpoint.send_lines(data, to=to))

    def _send(self, items: list[bytes], size: int, to: Peer | None, timeout: float | None) -> None:
        while not is_tracing.get():
            if (
                self._crossing.takes_messages
                and (waiting := self._staging.add(items, size, to)) >= 0
            ):
                if waiting == len(items):
                    self._ask_to_catch_up()
                return
            self._call(timeout, functools.partial(self._renew_allowance, to, size))

    def _ask_to_catch_up(self) -> None:
        try:  # noqa: SIM105, as this is on the path of every lone message
            self._token.run_sync_soon(self._catch_up)
        except trio.RunFinishedError:
            pass  # the block was left meanwhile, and that took what was staged

    async def _renew_allowance(self, to: Peer | None, size: int) -> None:
        await self._crossing.wait_for_space(to, size)
        if self._staging.is_closed:
            raise trio.ClosedResourceError("this endpoint sends no more messages")
        self._staging.allow(to, self._crossing.buffer_bytes // _STAGED_SHARE + 1)

    def sync(self, *, timeout: float | None = None) -> None:
        self._call(timeout, self._endpoint.sync)

    def flush(self, *, timeout: float | None = None) -> None:
        self._call(timeout, self._endpoint.flush)

    def finish(self, *, timeout: float | None = None) -> None:
        self._check()
        self._staging.close()
        self._call(timeout, self._endpoint.finish)

    # Receiving

    def receive(self, *, timeout: float | None = None) -> Event:
        """Raises trio.EndOfChannel when the endpoint is closed and every event has been taken."""
        if self._has_left or not self._crossing.takes_messages:
            self._check()
        return self._fetching.receive(timeout)

    def receive_batch(self, *, timeout: float | None = None) -> list[Batch | Notice]:
        """Raises RuntimeError if `receive` has left events waiting: use one or the other."""
        self._check()
        return self._fetching.receive_batch(timeout)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        """A thread that iterates while another leaves the block sees the loop end."""
        try:
            return self.receive()
        except (trio.EndOfChannel, trio.ClosedResourceError):
            raise StopIteration from None

    def confirm(self) -> None:
        self._fetching.move_past_all()
        self._call_now(lambda: None)

    # The rest

    def statistics(self) -> Statistics:
        return self._call_now(self._endpoint.statistics)

    def abandon(self) -> None:
        self._check()
        self._staging.close()
        self._call(None, self._endpoint.abandon)

    # Crossing to the Trio thread

    def _check(self) -> None:
        self._crossing.check_process()
        if self._has_left:
            raise trio.ClosedResourceError(_HAS_LEFT)

    def _call(self, timeout: float | None, function: Callable[[], Awaitable[_T]]) -> _T:
        async def bounded() -> _T:
            self._catch_up()
            with (
                trio.CancelScope() if timeout is None else trio.move_on_after(max(timeout, MOMENT))
            ):
                return await function()
            raise TimeoutError(f"not done within {timeout:g}s")

        self._check()
        try:
            future = self._portal.start_task_soon(bounded)
        except RuntimeError:
            self._check()  # the portal has stopped meanwhile
            raise
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise trio.ClosedResourceError(_HAS_LEFT) from None
        finally:
            future.cancel()  # if we were interrupted

    def _call_now(self, function: Callable[[], _T]) -> _T:
        async def at_once() -> _T:
            return function()

        return self._call(None, at_once)

    def _catch_up(self) -> None:
        """In the Trio thread: pass on what the callers have done since the last time."""
        messages, to = self._staging.take()
        if messages:
            self._crossing.add(messages, to)
        self._fetching.confirm_passed()

    # For the block

    async def _serve(self) -> None:
        await self._fetching.run()

    def _stop_sending(self) -> None:
        self._has_left = True
        self._staging.close()


class BlockingConnector(BlockingEndpoint[Connector]):
    def redial_now(self) -> None:
        self._call_now(self._endpoint.redial_now)


class BlockingListener(BlockingEndpoint[Listener]):
    @property
    def address(self) -> str:
        return self._endpoint.address
