"""An endpoint's methods, for threads that may block."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import Final, Generic, Self, TypeVar

import trio

from ..api.connector import Connector
from ..api.endpoint import Endpoint
from ..api.errors import skip
from ..api.help_text import with_docs_of
from ..api.jobs import Jobs, OnNotice
from ..api.listener import Listener
from ..api.sending import To
from ..core.batching import Sendable, encode_batch, encode_message, size_of
from ..core.events import Event, Notice
from ..core.messages import Batch, Message
from ..core.peer import Peer
from ..core.statistics import PeerStatistics, Statistics
from ..runtime.trace import is_tracing
from ..wire.records import PER_MESSAGE
from .asking import RequestCall
from .crossing import Crossing
from .fetching import Fetching
from .staging import Staging
from .stream import BlockingStream, StreamThreads
from .workers import Handler, Workers, check_not_async

_E = TypeVar("_E", bound=Endpoint)

# Sends queue this part of the buffer on the caller's side before they ask for space again.
_STAGED_SHARE: Final = 8

Leave = Callable[[BaseException | None], None]


@with_docs_of(Endpoint)
class BlockingEndpoint(Generic[_E]):
    """Like `Endpoint`. Any threads may send and request, and one at a time may receive or serve.

    A call that waits takes a `timeout` in seconds; on TimeoutError it has sent or taken nothing,
    unless its own text says otherwise. After `close`, or the end of its `with` block, every call
    raises trio.ClosedResourceError.
    """

    def __init__(self, endpoint: _E, nursery: trio.Nursery, leave: Leave) -> None:
        self._endpoint = endpoint
        self._leave = leave
        self._station = station = endpoint._station
        self._sender = endpoint._sender
        self._desk = station.node.incoming.desk
        self._crossing = Crossing(station, nursery, self._sender.check_process)
        self._staging = Staging(station.node.terms.buffer_bytes // _STAGED_SHARE + 1, station.ring)
        self._fetching = Fetching(station)
        self._is_serving = False
        station.tell_arrivals_to(self._fetching)
        station.catch_up_with(self._catch_up)

    @property
    def name(self) -> str:
        return self._endpoint.name

    @property
    def timeout(self) -> float:
        return self._endpoint.timeout

    # Sending

    def send(self, message: Sendable, *, to: To = None, timeout: float | None = None) -> None:
        data = encode_message(message)
        self._send([data], len(data) + PER_MESSAGE, to, timeout)

    def send_batch(
        self, messages: Iterable[Sendable], *, to: To = None, timeout: float | None = None
    ) -> None:
        items = encode_batch(messages)
        self._send(items, size_of(items), to, timeout)

    def send_nowait(self, message: Sendable, *, to: To = None) -> None:
        if not is_tracing.get():
            self._crossing.call_now(lambda: self._endpoint.send_nowait(message, to=to))

    def send_lines(self, data: bytes, *, to: To = None, timeout: float | None = None) -> None:
        if not is_tracing.get():
            self._crossing.call(timeout, lambda: self._endpoint.send_lines(data, to=to))

    def _send(self, items: list[bytes], size: int, to: To, timeout: float | None) -> None:
        while not is_tracing.get():
            if self._sender.is_open and self._staging.add(items, size, to):
                return
            self._crossing.call(timeout, functools.partial(self._renew_allowance, to, size))

    async def _renew_allowance(self, to: To, size: int) -> None:
        self._add_staged()
        self._station.carry_out_soon()
        await self._sender.wait_for_space(to, size)
        if self._staging.is_closed:
            raise trio.ClosedResourceError("this endpoint sends no more messages")
        self._staging.allow(to)

    def request(self, message: Sendable, to: To = None, *, timeout: float | None = None) -> bytes:
        """Have the peer's `serve` run its handler on the message, and return what that returned.

        It waits for a link and through any cut, and runs once. A timeout cancels the handler, which
        may have begun. Raises RequestError if the handler raises, the peer serves no requests, or
        the peer leaves or restarts.
        """
        body, start = encode_message(message), time.monotonic()
        answer = RequestCall(self._station, self._sender, body, to).ask(self._crossing, timeout)
        if answer is not None:
            return answer
        left = timeout and timeout - (time.monotonic() - start)
        return self._crossing.call(left, functools.partial(self._endpoint.request, body, to))

    def sync(self, *, timeout: float | None = None) -> None:
        self._crossing.call(timeout, self._endpoint.sync)

    def flush(self, *, timeout: float | None = None) -> None:
        self._crossing.call(timeout, self._endpoint.flush)

    def finish(self, *, timeout: float | None = None) -> None:
        self._crossing.check()
        self._staging.close()
        self._crossing.call(timeout, self._endpoint.finish)

    # Receiving

    def receive(self, *, timeout: float | None = None) -> Event:
        desk = self._desk
        is_busy = self._is_serving or self._fetching.is_awaited
        if is_busy or self._crossing.is_leaving or self._sender.is_inherited:
            self._check_free()
        if desk.has_begun and (event := desk.step()) is not None:
            return event
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            self._fetching.wait(deadline, has_confirmed=desk.confirm_taken())
            if (taken := desk.take()) is not None:
                return taken

    def receive_batch(self, *, timeout: float | None = None) -> list[Batch | Notice]:
        self._check_free()
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            self._fetching.wait(deadline, has_confirmed=self._desk.confirm_taken())
            if events := self._desk.take_batches():
                return events

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        """A thread that iterates while another closes the endpoint sees the loop end."""
        try:
            return self.receive()
        except (trio.EndOfChannel, trio.ClosedResourceError):
            raise StopIteration from None

    def messages(self, *, timeout: float | None = None) -> Iterator[Message]:
        """Iterate over this for messages alone. The `timeout` is for each of them.

        It raises GapError where messages were lost, and GaveUpError when a connector gives up.
        After an exception it goes on with the next message.
        """
        self._crossing.check()
        return map(self._next_message, itertools.repeat(timeout))

    def _next_message(self, timeout: float | None) -> Message:
        deadline = None if timeout is None else time.monotonic() + timeout
        try:
            while not isinstance(event := self.receive(timeout=timeout), Message):
                skip(self._desk, event)
                timeout = deadline and deadline - time.monotonic()
        except (trio.EndOfChannel, trio.ClosedResourceError):
            raise StopIteration from None
        return event

    def confirm(self, count: int | None = None) -> None:
        self._crossing.call_now(lambda: self._endpoint.confirm(count))

    def serve(
        self, handler: Handler, concurrency: int = 1, *, on_notice: OnNotice | None = None
    ) -> None:
        """Run `handler(message)` for each message and request, until the endpoint closes.

        It runs in this thread, or with a `concurrency` above 1 in up to so many others. A thread
        cannot be cancelled, so a long handler may look at `message.is_cancelled`. The rest is as
        for `Endpoint.serve`.
        """
        node, crossing = self._station.node, self._crossing
        jobs = Jobs(self._station, handler, concurrency, on_notice)
        check_not_async(handler)
        self._check_free()
        self._is_serving = True
        try:
            crossing.call_now(node.begin_serving)
            self._station.ring()
            Workers(crossing, self._fetching, jobs, handler, concurrency).run()
        finally:
            self._is_serving = False
            with contextlib.suppress(trio.ClosedResourceError):
                crossing.call_now(node.end_serving)
                self._station.ring()

    def _check_free(self) -> None:
        self._crossing.check()
        if self._is_serving or self._fetching.is_awaited:
            raise trio.BusyResourceError("another thread is receiving on this endpoint, or serving")

    # Streams

    def open_stream(
        self, name: str, *, to: To = None, compress: bool = False, timeout: float | None = None
    ) -> BlockingStream:
        stream = self._crossing.call(
            timeout, lambda: self._endpoint.open_stream(name, to=to, compress=compress)
        )
        return BlockingStream(self._crossing, stream)

    def serve_streams(self, name: str, handler: Callable[[BlockingStream], object]) -> None:
        """Run `handler(stream)` in a thread for each stream to `name`, until the endpoint closes.

        A stream is closed when its handler returns, and reset if that raises. A StreamError ends
        only that handler. Any other exception comes out of this call.
        """
        check_not_async(handler)
        self._crossing.check()
        handle = StreamThreads(self._crossing, handler).handle
        try:
            self._crossing.call(None, lambda: self._endpoint.serve_streams(name, handle))
        except trio.ClosedResourceError:
            if not self._crossing.is_leaving:
                raise

    # The rest

    def statistics(self, *, peers: bool = True) -> Statistics:
        return self._crossing.call_now(lambda: self._endpoint.statistics(peers=peers))

    def each_peer(self) -> Iterator[PeerStatistics]:
        """Unlike `statistics`, it also has peers that were stopped, for which messages are kept."""
        return iter(self._crossing.call_now(lambda: list(self._endpoint.each_peer())))

    def wait_closed(self, *, timeout: float | None = None) -> None:
        self._crossing.call(timeout, self._endpoint.wait_closed)

    def abandon(self) -> None:
        self._crossing.check()
        self._staging.close()
        self._crossing.call(None, self._endpoint.abandon)

    def close(self) -> None:
        """Like the normal end of a `with` block: it flushes, and may raise UnconfirmedError.

        Any thread may call it, and more than once.
        """
        self._leave(None)

    def __enter__(self) -> Self:
        self._crossing.check()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._leave(error)

    # For the block. All but the first are for the Trio thread.

    def _stop_sending(self) -> None:
        self._crossing.begin_leaving()
        self._staging.close()

    def _catch_up(self) -> None:
        """Pass on what the callers have done since the last time."""
        self._crossing.begin_calls(after=self._add_staged)
        self._fetching.wake()

    def _add_staged(self) -> None:
        """They count as sent, even if the endpoint has closed meanwhile."""
        for to, messages in self._staging.take():
            target = self._station.node.role.target(to, now := self._station.now())
            self._sender.add_messages(target, messages, now)

    def _end(self) -> None:
        self._crossing.end()
        self._fetching.end()


@with_docs_of(Connector)
class BlockingConnector(BlockingEndpoint[Connector]):
    """What `blocking.connect` gives: an endpoint with one link."""

    @property
    def peer_name(self) -> str:
        return self._endpoint.peer_name

    def redial_now(self) -> None:
        self._crossing.call_now(self._endpoint.redial_now)


@with_docs_of(Listener)
class BlockingListener(BlockingEndpoint[Listener]):
    """What `blocking.listen` gives: an endpoint with a link to each peer that has joined."""

    @property
    def address(self) -> str:
        return self._endpoint.address

    @property
    def nats_failing(self) -> str | None:
        return self._endpoint.nats_failing

    def take_back(self, peer: Peer | str) -> list[bytes]:
        return self._crossing.call_now(lambda: self._endpoint.take_back(peer))
