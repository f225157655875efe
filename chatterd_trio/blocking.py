"""The same links for threaded and asyncio programs, through anyio's blocking portal.

The link runs in a Trio thread of its own, so heartbeats go on while the caller is busy. A call into
that thread costs as much as hundreds of messages, so messages cross in batches both ways.
"""

import contextlib
import functools
import queue
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any, Concatenate, Final, Generic, ParamSpec, Self, TypeVar

import trio
from anyio.from_thread import BlockingPortal, start_blocking_portal

from .link import connector, listener
from .link.batching import PER_MESSAGE, Sendable, encode_batch, encode_message
from .link.endpoint import Endpoint
from .link.events import Batch, Event, Message, Notice, each_message
from .link.state import Peer
from .link.statistics import Statistics

__all__ = ["BlockingConnector", "BlockingEndpoint", "BlockingListener", "connect", "listen"]

_E = TypeVar("_E", bound=Endpoint)
_B = TypeVar("_B", bound="BlockingEndpoint[Any]")
_T = TypeVar("_T")
_P = ParamSpec("_P")

# Sends queue this part of `buffer_bytes` on the caller's side before they ask for room again.
_STAGED_SHARE: Final = 8
_CONFIRM_PERIOD: Final = 0.02
_MOMENT: Final = 0.02


def _count_messages(events: list[Batch | Notice]) -> int:
    return sum(len(event) for event in events if isinstance(event, Batch))


class BlockingEndpoint(Generic[_E]):
    """Like `Endpoint`. Any threads may send, and one at a time may receive.

    A call that waits takes a `timeout` in seconds; on TimeoutError it has sent or taken nothing.
    """

    def __init__(self, portal: BlockingPortal, endpoint: _E) -> None:
        self._portal = portal
        self._endpoint = endpoint
        self._token = trio.lowlevel.current_trio_token()
        self._lock = threading.Lock()  # for the three below
        self._staged: list[bytes] = []
        self._staged_to: Peer | None = None
        self._allowance = 0
        self._fetched: deque[Event] = deque()
        self._has_asked = self._has_left = False
        self._requests = trio.Semaphore(0)
        self._answers: queue.SimpleQueue[list[Batch | Notice]] = queue.SimpleQueue()
        self._is_in_batch = trio.Event()
        # Messages are counted as given to the caller, left behind by it, and confirmed.
        self._given = self._moved_past = self._confirmed = 0

    def _call(self, timeout: float | None, function: Callable[[], Awaitable[_T]]) -> _T:
        async def bounded() -> _T:
            self._catch_up()
            with (
                trio.CancelScope() if timeout is None else trio.move_on_after(max(timeout, _MOMENT))
            ):
                return await function()
            raise TimeoutError(f"not done within {timeout:g}s")

        if self._has_left:
            raise trio.ClosedResourceError("this endpoint's block has been left")
        future = self._portal.start_task_soon(bounded)
        try:
            return future.result()
        finally:
            future.cancel()  # if we were interrupted

    def _catch_up(self) -> None:
        """In the Trio thread: pass on what the caller has done since the last time."""
        with self._lock:
            staged, to, self._staged = self._staged, self._staged_to, []
        if staged:
            self._endpoint._queue_batch(staged, to)
        moved_past = self._moved_past
        self._endpoint.confirm(moved_past - self._confirmed)
        self._confirmed = moved_past

    def send(
        self, message: Sendable, *, to: Peer | None = None, timeout: float | None = None
    ) -> None:
        data = encode_message(message)
        self._send([data], len(data), to, timeout)

    def send_nowait(self, message: Sendable, *, to: Peer | None = None) -> None:
        """Raises trio.WouldBlock in place of waiting."""
        self._portal.call(self._catch_up)
        self._portal.call(functools.partial(self._endpoint.send_nowait, message, to=to))

    def _send(self, items: list[bytes], size: int, to: Peer | None, timeout: float | None) -> None:
        while not self._stage(items, size, to):
            self._call(timeout, functools.partial(self._renew_allowance, to))

    def _stage(self, items: list[bytes], size: int, to: Peer | None) -> bool:
        with self._lock:
            if self._allowance <= 0 or to is not self._staged_to or not self._endpoint._is_open:
                return False
            if not self._staged:
                self._token.run_sync_soon(self._catch_up)
            self._staged += items
            self._allowance -= size + PER_MESSAGE * len(items)
            return True

    async def _renew_allowance(self, to: Peer | None) -> None:
        await self._endpoint._wait_for_room(to)
        with self._lock:
            if not self._staged or to is self._staged_to:
                window = self._endpoint._station.settings.buffer_bytes
                self._staged_to, self._allowance = to, window // _STAGED_SHARE + 1

    def send_batch(
        self, messages: Iterable[Sendable], *, to: Peer | None = None, timeout: float | None = None
    ) -> None:
        items = encode_batch(messages)
        self._send(items, sum(map(len, items)), to, timeout)

    def send_lines(
        self, data: bytes, *, to: Peer | None = None, timeout: float | None = None
    ) -> None:
        self._call(timeout, lambda: self._endpoint.send_lines(data, to=to))

    def flush(self, *, timeout: float | None = None) -> None:
        self._call(timeout, self._endpoint.flush)

    def receive(self, *, timeout: float | None = None) -> Event:
        """Raises trio.EndOfChannel when the endpoint is closed and every event has been taken."""
        self._moved_past = self._given
        if not self._fetched:
            for event in self._fetch(timeout):
                if isinstance(event, Batch):
                    self._fetched += each_message(event.peer, event.sender, event.messages)
                else:
                    self._fetched.append(event)
        taken = self._fetched.popleft()
        self._given += type(taken) is Message
        return taken

    def receive_batch(self, *, timeout: float | None = None) -> list[Batch | Notice]:
        """Raises RuntimeError if `receive` has left events waiting: use one or the other."""
        if self._fetched:
            raise RuntimeError("receive_batch cannot follow receive while that has events waiting")
        self._moved_past = self._given
        events = self._fetch(timeout)
        self._given += _count_messages(events)
        return events

    def _fetch(self, timeout: float | None) -> list[Batch | Notice]:
        if not self._has_asked:  # after a timeout the request still stands
            self._has_asked = True
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._requests.release)
        try:
            # The Trio thread needs a moment even for events that are there already.
            events = self._answers.get(timeout=None if timeout is None else max(timeout, _MOMENT))
        except queue.Empty:
            raise TimeoutError(f"no event within {timeout}s") from None
        if not events:
            self._answers.put(events)
            raise trio.EndOfChannel
        self._has_asked = False
        return events

    async def _answer_requests(self) -> None:
        """In the Trio thread. No events at all means that the endpoint is closed."""
        try:
            while True:
                await self._requests.acquire()
                self._catch_up()
                events = await self._endpoint.receive_batch()
                self._answers.put(events)
                if _count_messages(events) > 1:
                    self._is_in_batch.set()
        except trio.EndOfChannel:
            pass
        finally:
            self._answers.put([])

    async def _confirm_meanwhile(self) -> None:
        """Follow a caller that is working through a batch, without a call for each message."""
        while True:
            await self._is_in_batch.wait()
            self._is_in_batch = trio.Event()
            is_done = False
            while not is_done:
                await trio.sleep(_CONFIRM_PERIOD)
                is_done = not (self._fetched or (self._has_asked and not self._answers.empty()))
                self._catch_up()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        try:
            return self.receive()
        except trio.EndOfChannel:
            raise StopIteration from None

    def confirm(self) -> None:
        self._moved_past = self._given
        self._portal.call(self._catch_up)

    def statistics(self) -> Statistics:
        self._portal.call(self._catch_up)
        return self._portal.call(self._endpoint.statistics)

    def abandon(self) -> None:
        self._call(None, self._endpoint.abandon)

    def _before_leaving(self) -> None:
        with self._lock:
            self._allowance, self._has_left = 0, True
        self._catch_up()
        self._endpoint._inbox.forget_taken()  # the rest never reached the caller


class BlockingConnector(BlockingEndpoint[connector.Connector]):
    def finish(self, *, timeout: float | None = None) -> None:
        self._call(timeout, self._endpoint.finish)

    def redial_now(self) -> None:
        self._portal.call(self._endpoint.redial_now)


class BlockingListener(BlockingEndpoint[listener.Listener]):
    @property
    def address(self) -> str:
        return self._endpoint.address


def _through_portal(
    opener: Callable[Concatenate[str, _P], contextlib.AbstractAsyncContextManager[_E]],
    wrap: Callable[[BlockingPortal, _E], _B],
) -> Callable[Concatenate[str, _P], contextlib.AbstractContextManager[_B]]:
    def open_blocking(
        where: str, /, *args: _P.args, **options: _P.kwargs
    ) -> contextlib.AbstractContextManager[_B]:
        """Takes the arguments of its Trio namesake, and gives a `with` block."""
        return _block(opener(where, *args, **options), wrap)

    return open_blocking


@contextlib.contextmanager
def _block(
    link: contextlib.AbstractAsyncContextManager[_E], wrap: Callable[[BlockingPortal, _E], _B]
) -> Iterator[_B]:
    @contextlib.asynccontextmanager
    async def in_trio() -> AsyncIterator[_B]:
        async with link as endpoint:
            wrapped = wrap(portal, endpoint)
            for task in (wrapped._answer_requests, wrapped._confirm_meanwhile):
                endpoint._station.nursery.start_soon(task)
            try:
                yield wrapped
                wrapped._moved_past = wrapped._given
            finally:
                wrapped._before_leaving()

    with start_blocking_portal("trio") as portal, portal.wrap_async_context_manager(in_trio()) as b:
        yield b


connect = _through_portal(connector.connect, BlockingConnector)
listen = _through_portal(listener.listen, BlockingListener)
