"""The API that connectors and listeners share."""

from collections.abc import Coroutine, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

import trio

from ..core.batching import Sendable, cut_between_lines, encode_batch, encode_message, size_of
from ..core.events import Event, Notice
from ..core.messages import Batch
from ..core.node import Life
from ..core.statistics import PeerStatistics, Statistics
from ..runtime.station import Station
from ..runtime.trace import is_tracing
from ..wire.records import MAX_MESSAGE, PER_MESSAGE
from . import requesting, serving, streaming
from .flushing import Flusher
from .jobs import Jobs, OnNotice
from .receiving import Messages, Receiver
from .sending import Sender, To
from .snapshots import of_peer, snapshot
from .stream import Stream

if TYPE_CHECKING:
    from .state import Spool


class Endpoint:
    """One end of any number of links: send on it, and iterate over it for events.

    Any number of tasks may send; one at a time may receive or serve. Every call that waits can be
    cancelled, and then has sent or taken nothing, unless its own text says otherwise. On a
    listener, `to` is a Peer or a name, and None means all.
    """

    def __init__(self, station: Station, spool: "Spool | None", *, confirms_by_hand: bool) -> None:
        self._station = station
        self._spool = spool
        self._node = node = station.node
        self._batch = node.outgoing.batch
        self._turn = station.turn
        self._sender = Sender(station)
        self._flusher = Flusher(station)
        self._receiver = Receiver(station, self._sender.check_process)
        if confirms_by_hand:
            node.incoming.desk.leave_confirming_to_user()

    @property
    def name(self) -> str:
        """Our own name, as peers see it."""
        return self._node.terms.name

    @property
    def timeout(self) -> float:
        """The silence after which we take a peer for dead, unless it is metered."""
        return self._node.terms.timeout

    @property
    def spool(self) -> "Spool | None":
        """The state directory, if there is one."""
        return self._spool

    # Sending

    async def send(self, message: Sendable, *, to: To = None) -> None:
        """Queue a message, waiting while the buffer is full. Text goes as UTF-8.

        What is sent to a name that no peer has is kept for the first that has it. Raises
        trio.ClosedResourceError after `finish`, or once the block is being left.
        """
        data, turn = message if type(message) is bytes else encode_message(message), self._turn
        await turn.checkpoint()
        if not self._batch.extend(to, data):
            size = len(data if len(data) <= MAX_MESSAGE else encode_message(data)) + PER_MESSAGE
            target = self._sender.target(to)
            if self._node.backpressure.obstacle(target, size):
                target = await self._sender.wait_for_space(to, size)
            self._sender.add_one(target, to, data, size)
        if turn.clock() >= turn.ends:
            turn.expire()

    def send_nowait(self, message: Sendable, *, to: To = None) -> None:
        """Like `send`, but raises trio.WouldBlock in place of waiting."""
        data = encode_message(message)
        if not (is_tracing.get() or self._batch.extend(to, data)):
            size = len(data) + PER_MESSAGE
            self._sender.add_one(self._sender.make_space(to, size), to, data, size)

    async def send_batch(self, messages: Iterable[Sendable], *, to: To = None) -> None:
        """Queue all the messages or none. Together they may overfill the buffer."""
        items = encode_batch(messages)
        await self._turn.checkpoint()
        target = await self._sender.wait_for_space(to, size_of(items))
        self._sender.add_messages(target, items, now := self._station.now())
        self._end_send(now, is_for_all=target is None)

    async def send_lines(self, data: bytes, *, to: To = None) -> None:
        """Queue each line of `data` as a message, all or none. This is the fastest way to send.

        The last line counts even without LF. `Batch.raw` gives the receiver the very same bytes.
        With no data, it only waits until the buffer has space.
        """
        runs = cut_between_lines(data)
        await self._turn.checkpoint()
        target = await self._sender.wait_for_space(to, len(data))
        self._sender.add_lines(target, runs, now := self._station.now())
        self._end_send(now if runs else None, is_for_all=target is None)

    def _end_send(self, at: float | None, *, is_for_all: bool) -> None:
        if at is not None:
            self._station.carry_out_send(at, is_for_all=is_for_all)
        if self._turn.clock() >= self._turn.ends:
            self._turn.expire()

    async def request(self, message: Sendable, to: To = None) -> bytes:
        """Have the peer's `serve` run its handler on the message, and return what that returned.

        It waits for a link and through any cut, and runs once. If this is cancelled, so is the
        handler. Raises RequestError if the handler raises, the peer serves no requests, or the
        peer leaves or restarts.
        """
        return await requesting.request(self._station, self._sender, encode_message(message), to)

    # Waiting for confirmation

    async def sync(self) -> None:
        """Wait until all that was sent so far is on disk here, so that no kill can lose it.

        It waits out a full disk. Raises StateError, or RuntimeError with no state directory.
        """
        self._sender.check_process()
        if self._spool is None:
            raise RuntimeError("sync needs a state directory: pass state=")
        await self._spool.sync()

    async def flush(self) -> None:
        """Wait until all that was sent so far is confirmed, or for a plain peer, written.

        It waits through any outage. Raises UnconfirmedError if the endpoint closes first, or if
        messages for one peer have been dropped since the last flush.
        """
        self._sender.check_process()
        await self._flusher.flush()

    async def finish(self) -> None:
        """Declare the end of input, and wait through any outage until all of it is confirmed.

        Later sends raise. Receiving goes on, except from a plain peer: that one can only be told by
        closing. If this is cancelled, the end stays declared. Raises UnconfirmedError like `flush`.
        """
        self._sender.check_process()
        await self._flusher.finish()

    # Receiving

    async def receive(self) -> Event:
        """Confirm what was taken before, and take the next event.

        Raises trio.EndOfChannel when the endpoint is closed and every event has been taken.
        """
        event: Event = await self._receiver.next(trio.EndOfChannel)
        return event

    async def receive_batch(self) -> list[Batch | Notice]:
        """Like `receive`, but take all that has arrived, up to about 1 MiB, in batches."""
        return await self._receiver.next_batches()

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Coroutine[Any, Any, Event]:
        return self._receiver.next(StopAsyncIteration)

    def messages(self) -> Messages:
        """Iterate over this for messages alone.

        It raises GapError where messages were lost, and GaveUpError when a connector gives up.
        """
        return Messages(self._receiver)

    def confirm(self, count: int | None = None) -> None:
        """Confirm the messages taken so far, or the oldest `count` of them, without taking more.

        With `confirm="manual"` this does nothing: call `confirm()` on the message or the batch.
        """
        if count is not None and count < 0:
            raise ValueError(f"count must not be negative, not {count}")
        self._sender.check_process()
        self._receiver.confirm(count)

    async def serve(
        self,
        handler: serving.Handler,
        concurrency: int = 1,
        *,
        on_notice: OnNotice | None = None,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Run `handler(message)` for each message and request, until the endpoint closes.

        Up to `concurrency` run at once. A message is confirmed when its handler returns. If that
        raises or is cancelled, serving ends, and the message stays with its sender and is the next
        to be taken here. A request's answer is the text or bytes returned, and its handler's
        exception goes to the caller. Notices go to `on_notice`. It raises for a loss as `messages`
        does.
        """
        jobs = Jobs(self._station, handler, concurrency, on_notice)
        self._sender.check_process()
        self._receiver.check_free()
        await serving.Server(self._station, jobs, handler, concurrency).run(task_status.started)

    # Streams

    async def open_stream(self, name: str, *, to: To = None, compress: bool = False) -> Stream:
        """Open a stream to the service `name` of the peer, which a listener must give as `to`.

        That is a Peer or a name, which means the latest peer that is linked under it. It waits
        for a link, and not for an answer: the first bytes go with the opening, and a refusal is a
        StreamError at a later call. If this is cancelled, nothing was opened.

        With `compress`, what we send on it is compressed if the link is. Its size on the wire then
        gives away any secret that it mixes with a stranger's bytes.
        """
        return await streaming.open_stream(self._station, self._sender, name, to, compress)

    async def serve_streams(
        self,
        name: str,
        handler: streaming.Handler,
        *,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Run `handler(stream)` in a task for each stream to `name`, until the endpoint closes.

        A stream is closed when its handler returns, and reset if that raises or is cancelled. A
        StreamError ends only that handler. Any other exception comes out of this call.
        """
        await streaming.serve_streams(self._station, name, handler, task_status.started)

    # The rest

    def statistics(self, *, peers: bool = True) -> Statistics:
        """A snapshot, at a cost that grows with the peers. With `peers=False` that is small."""
        return snapshot(self._station, self._next_dial_at, with_peers=peers)

    @property
    def _next_dial_at(self) -> float | None:
        return None

    def each_peer(self) -> Iterator[PeerStatistics]:
        """Each is made when it is taken, so a task can let others run in a long list.

        Unlike `statistics`, it also has peers that were stopped, for which messages are kept.
        """
        station = self._station
        for link, by_name in self._node.role.known():
            yield of_peer(station, link, by_name)
            station.carry_out_soon()  # a spool may have been asked for a row

    async def wait_closed(self) -> None:
        """Wait until the endpoint has given up, served its one link, or been abandoned."""
        await self._station.wait_closed()

    async def abandon(self) -> None:
        """Close now, without a flush or an end of input. Leaving the block then raises nothing.

        Peers get the last confirmations. `statistics()` says what stays unconfirmed.
        """
        self._sender.check_process()
        if self._node.life is not Life.PARTED:
            await self._station.host.in_trio(self._station.say_goodbye)
