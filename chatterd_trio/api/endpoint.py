"""The API that connectors and listeners share."""

import functools
import os
import weakref
from collections.abc import Awaitable, Iterable
from typing import TYPE_CHECKING, Final, Self

import trio
from trio.lowlevel import cancel_shielded_checkpoint, checkpoint_if_cancelled

from ..core.batching import (
    Sendable,
    cut_between_lines,
    cut_between_messages,
    encode_batch,
    encode_message,
    size_of,
)
from ..core.events import Batch, Event, Notice, Reason
from ..core.flush import Flush
from ..core.link import Link
from ..core.node import Life
from ..core.peer import Peer
from ..core.session import Phase
from ..core.statistics import PeerStatistics, Statistics
from ..runtime.station import Station
from ..runtime.trace import is_tracing
from ..runtime.waking import TURN, turn_clock
from ..wire.records import MAX_MESSAGE, PER_MESSAGE
from . import streaming
from .by_hand import ByHand
from .errors import UnconfirmedError, unconfirmed_error
from .stream import Stream

if TYPE_CHECKING:
    from .state import Spool

_OPEN: Final = Life.OPEN  # an enum's members are slow to look up
_endpoints: "weakref.WeakSet[Endpoint]" = weakref.WeakSet()


def _disown_all() -> None:
    for endpoint in _endpoints:
        endpoint._disown()


os.register_at_fork(after_in_child=_disown_all)


class Endpoint:
    """One end of any number of links: send on it, and iterate over it for events.

    Any number of tasks may send; one at a time may receive. Every call that waits can be cancelled,
    and then has sent or taken nothing. On a listener, `to` names one peer and None means all.
    """

    def __init__(self, station: Station, spool: "Spool | None", *, confirms_by_hand: bool) -> None:
        self._station = station
        self._spool = spool
        self._node = node = station.node
        self._batch = node.outgoing.batch
        self._inbox = node.inbox
        self._clock = turn_clock()
        self._turn_ends = self._clock() + TURN
        self._by_hand = ByHand(station) if confirms_by_hand else None
        self._flushing = trio.Lock()
        self._is_inherited = False
        _endpoints.add(self)

    @property
    def name(self) -> str:
        """Our own name, as peers see it."""
        return self._node.terms.name

    @property
    def spool(self) -> "Spool | None":
        """The state directory, if there is one."""
        return self._spool

    # Sending

    async def send(self, message: Sendable, *, to: Peer | None = None) -> None:
        """Queue a message, waiting while the buffer is full. Text goes as UTF-8.

        Raises trio.ClosedResourceError after `finish`, or once the block is being left.
        """
        data = message if type(message) is bytes else encode_message(message)
        await checkpoint_if_cancelled()
        if not self._batch.extend(to, data):
            size = len(data if len(data) <= MAX_MESSAGE else encode_message(data)) + PER_MESSAGE
            target = self._target(to)
            if self._node.backpressure.obstacle(target, size):
                target = await self._wait_for_space(to, size)
            self._add_one(target, to, data, size)
        if self._clock() >= self._turn_ends:
            await self._end_turn()

    def send_nowait(self, message: Sendable, *, to: Peer | None = None) -> None:
        """Like `send`, but raises trio.WouldBlock in place of waiting."""
        data, backpressure = encode_message(message), self._node.backpressure
        if is_tracing.get() or self._batch.extend(to, data):
            return
        size, target = len(data) + PER_MESSAGE, self._target(to)
        if obstacle := backpressure.obstacle(target, size):
            backpressure.make_space(obstacle, target, self._station.now())
            self._station.carry_out_soon()
            if backpressure.obstacle(target, size):
                raise trio.WouldBlock
        self._add_one(target, to, data, size)

    def _add_one(self, target: Link | None, to: Peer | None, data: bytes, size: int) -> None:
        node, now = self._node, self._station.now()
        node.outgoing.add(target, [data], size, now, lines=False)
        self._carry_out_send(target, now)
        if self._batch.size:
            self._batch.allow(to, node.backpressure.free_bytes(target))

    async def send_batch(self, messages: Iterable[Sendable], *, to: Peer | None = None) -> None:
        """Queue all the messages or none. Together they may overfill the buffer."""
        items = encode_batch(messages)
        await checkpoint_if_cancelled()
        self._add_batch(await self._wait_for_space(to, size_of(items)), items)
        if self._clock() >= self._turn_ends:
            await self._end_turn()

    def _add_batch(self, target: Link | None, items: list[bytes]) -> None:
        now = self._station.now()
        for run, size in cut_between_messages(items):
            self._node.outgoing.add(target, run, size, now, lines=False)
        self._carry_out_send(target, now)

    async def send_lines(self, data: bytes, *, to: Peer | None = None) -> None:
        """Queue each line of `data` as a message, all or none. This is the fastest way to send.

        The last line counts even without LF. `Batch.raw` gives the receiver the very same bytes.
        With no data, it only waits until the buffer has space.
        """
        if isinstance(data, str):
            raise TypeError("send_lines takes bytes; encode the text first")
        runs = cut_between_lines(data)
        await checkpoint_if_cancelled()
        target = self._target(to)
        if self._node.backpressure.obstacle(target, len(data)):
            target = await self._wait_for_space(to, len(data))
        if runs:
            now = self._station.now()
            for run in runs:
                self._node.outgoing.add(target, [run], len(run), now, lines=True)
            self._carry_out_send(target, now)
        if self._clock() >= self._turn_ends:
            await self._end_turn()

    def _carry_out_send(self, target: Link | None, now: float) -> None:
        if self._station.carry_out_send(target, now):
            self._turn_ends = self._clock() + TURN

    def _target(self, to: Peer | None) -> Link | None:
        if self._is_inherited or self._node.life is not _OPEN:
            self._check_process()
            raise trio.ClosedResourceError("this endpoint sends no more messages")
        try:
            return self._node.role.target(to, self._station.now())
        except (KeyError, TypeError):
            raise ValueError(
                f"`to` must be a Peer from this endpoint's events, not {to!r}"
            ) from None

    def _wait_for_space(self, to: Peer | None, size: int) -> Awaitable[Link | None]:
        return self._station.wait_for_space(functools.partial(self._target, to), size)

    async def _end_turn(self) -> None:
        await cancel_shielded_checkpoint()
        self._turn_ends = self._clock() + TURN

    def _disown(self) -> None:
        self._is_inherited = True
        self._batch.forbid()

    def _check_process(self) -> None:
        if self._is_inherited:
            raise RuntimeError(
                "this link belongs to the parent process and does not run after a fork:"
                " open a link in the child"
            )

    # Waiting for confirmation

    async def sync(self) -> None:
        """Wait until all that was sent so far is on disk here, so that no kill can lose it.

        It waits out a full disk. Raises StateError, or RuntimeError with no state directory.
        """
        self._check_process()
        if self._spool is None:
            raise RuntimeError("sync needs a state directory: pass state=")
        await self._spool.sync()

    async def flush(self) -> None:
        """Wait until all that was sent so far is confirmed, or for a plain peer, written.

        It waits through any outage. Raises UnconfirmedError if the endpoint closes first, or if
        messages for one peer have been dropped since the last flush.
        """
        self._check_process()
        flush = self._node.flush(self._station.now())
        self._station.carry_out_soon()
        # Flushes end in the order in which they began, so only the first needs waking.
        async with self._flushing:
            await self._wait_for(flush)

    async def finish(self) -> None:
        """Declare the end of input, and wait through any outage until all of it is confirmed.

        Later sends raise. Receiving goes on, except from a plain peer: that one can only be told by
        closing. If this is cancelled, the end stays declared. Raises UnconfirmedError like `flush`.
        """
        self._check_process()
        await trio.lowlevel.checkpoint()
        await self._wait_for(self._declare_end())
        if not await self._close_plain_sessions():
            raise UnconfirmedError({})

    def _declare_end(self) -> Flush:
        flush = self._node.flush(self._station.now(), to_end=True)
        self._station.carry_out()
        return flush

    async def _wait_for(self, flush: Flush) -> None:
        node, station = self._node, self._station
        await station.wait_until(lambda: flush.is_done() or node.life >= Life.CLOSED)
        lost = flush.conclude()
        station.carry_out_soon()
        if lost is not None:
            raise unconfirmed_error(lost)

    async def _close_plain_sessions(self) -> bool:
        """Returns whether their far kernels have taken everything."""
        node, station = self._node, self._station
        plain = [each for each in node.switchboard.sessions if each.phase is Phase.PLAIN]
        for session in plain:
            node.switchboard.part(session, Reason.CLOSED, "", station.now())
        station.carry_out()
        await station.wait_until(lambda: all(each.phase is Phase.ENDED for each in plain))
        if node.role.dials and any(link.peer.plain for link in node.role.links()):
            node.close(station.now())
            station.carry_out()
        return not any(each.last_frames_failed for each in plain)

    # Receiving

    async def receive(self) -> Event:
        """Confirm what was taken before, and take the next event.

        Raises trio.EndOfChannel when the endpoint is closed and every event has been taken.
        """
        return await self._next(trio.EndOfChannel)

    async def receive_batch(self) -> list[Batch | Notice]:
        """Like `receive`, but take all that has arrived, up to about 1 MiB, in batches."""
        await self._wait_for_event(trio.EndOfChannel)
        return (self._by_hand or self._inbox).take_batch()

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[Event]:
        return self._next(StopAsyncIteration)

    async def _next(self, end: type[Exception]) -> Event:
        if self._inbox.is_within_batch and self._clock() < self._turn_ends:
            try:
                await checkpoint_if_cancelled()
            except trio.Cancelled:
                self.confirm()
                raise
            if (message := next(self._inbox.messages, None)) is not None:
                if not self._station.has_chores:
                    self._station.carry_out_soon()  # which confirms those before it
                return message
        await self._wait_for_event(end)
        return (self._by_hand or self._inbox).take()

    async def _wait_for_event(self, end: type[Exception]) -> None:
        inbox, station = self._inbox, self._station
        self._check_process()
        if self._by_hand is not None and self._by_hand.has_events:
            if self._clock() >= self._turn_ends:
                await self._end_turn()
            return await checkpoint_if_cancelled()
        if inbox.has_events:
            self._node.incoming.confirm()
            station.carry_out_soon()
            if self._clock() >= self._turn_ends:
                await self._end_turn()
            await checkpoint_if_cancelled()
        elif self._node.incoming.confirm(may_wait_from=station.may_wait_from()):
            station.carry_out()
        while not inbox.has_events:
            if self._node.life >= Life.CLOSED:
                await trio.lowlevel.checkpoint()
                raise end
            await station.arrival.wait()
            self._turn_ends = self._clock() + TURN

    def confirm(self, count: int | None = None) -> None:
        """Confirm the messages taken so far, or the oldest `count` of them, without taking more.

        With `confirm="manual"` this does nothing: call `confirm()` on the message or the batch.
        """
        if count is not None and count < 0:
            raise ValueError(f"count must not be negative, not {count}")
        self._check_process()
        incoming = self._node.incoming
        if count is not None:
            incoming.confirm_passed()
        if incoming.confirm(count):
            self._station.carry_out_soon()

    # Streams

    async def open_stream(self, name: str, *, to: Peer | str | None = None) -> Stream:
        """Open a stream to the service `name` of the peer, which a listener must give as `to`.

        That is a Peer or a name, which means the latest peer that is linked under it. It waits
        for a link, and not for an answer: the first bytes go with the opening, and a refusal is a
        StreamError at a later call. If this is cancelled, nothing was opened.
        """

        def find_link() -> Link | None:
            if isinstance(to, str):
                return self._target(None) or self._node.role.named(to)
            if (link := self._target(to)) is None:
                raise ValueError("a listener must say which peer a stream is to: pass to=")
            return link.last_heir

        return await streaming.open_stream(self._station, name, find_link)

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
        await streaming.serve_streams(self._station, name, handler, task_status)

    # The rest

    def statistics(self) -> Statistics:
        """A snapshot, at a cost that grows with the peers and not with what they are owed."""
        station, node = self._station, self._node
        now = station.now()
        own = node.outgoing.count(now)
        peers = tuple(self._peer_statistics(link, now) for link in node.role.links())
        round_trips = [peer.round_trip for peer in peers if peer.round_trip is not None]
        return Statistics(
            links=len(node.members.connected),
            messages_received=node.incoming.messages,
            bytes_received=node.incoming.bytes,
            streams=node.commons.streams,
            streams_opened=node.streams.opened,
            stream_bytes_sent=node.streams.bytes_sent,
            stream_bytes_received=node.streams.bytes_received,
            timeouts=node.switchboard.timeouts,
            reconnects=node.role.reconnects,
            round_trip=max(round_trips, default=None),
            loop_lag=station.heartbeat.lag,
            max_loop_lag=station.heartbeat.max_lag,
            missed_heartbeats=station.heartbeat.missed,
            wall_steps=station.wall_steps,
            events_discarded=node.inbox.discarded,
            next_dial_in=self._next_dial_in(now),
            peers=peers,
            **own,
        )

    def _peer_statistics(self, link: Link, now: float) -> PeerStatistics:
        session = self._node.switchboard.by_link.get(link)
        return PeerStatistics(
            peer=link.peer,
            linked=session is not None,
            round_trip=session.flow.round_trip if session and session.flow else None,
            silence=self._station.outlets[session].silence.used(now) if session else None,
            unconfirmed_messages=self._node.outgoing.count_owed(link),
        )

    def _next_dial_in(self, now: float) -> float | None:
        return None

    async def wait_closed(self) -> None:
        """Wait until the endpoint has given up, served its one link, or been abandoned."""
        await self._station.closed.wait()

    async def abandon(self) -> None:
        """Close now, without a flush or an end of input. Leaving the block then raises nothing.

        Peers get the last confirmations. `statistics()` says what stays unconfirmed.
        """
        self._check_process()
        await self._station.part()
