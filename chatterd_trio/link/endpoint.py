"""The API that connectors and listeners share."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Self, TypeVar

import trio

from ..wire.records import Record
from .batching import (
    PER_MESSAGE,
    Sendable,
    cut_between_lines,
    cut_between_messages,
    encode_batch,
    encode_message,
)
from .events import Batch, Event, Notice
from .state import Link, Peer
from .station import Station
from .statistics import Statistics
from .waking import Pacer

_T = TypeVar("_T")


class UnconfirmedError(Exception):
    """The endpoint closed, or their peer left, before these `messages` were confirmed."""

    def __init__(self, messages: list[bytes]) -> None:
        super().__init__(messages)
        self.messages = messages

    def __str__(self) -> str:
        return (
            f"{len(self.messages)} of the messages sent were not confirmed: the peer was away, or"
            " has not gone past them (by asking for the next event, or with confirm())"
        )


class Endpoint:
    """One end of any number of links: send on it, and iterate over it for events.

    Any number of tasks may send; one at a time may receive. Every call that waits can be cancelled,
    and then has sent or taken nothing. On a listener, `to` names one peer and None means all.
    """

    def __init__(self, station: Station) -> None:
        self._station = station
        self._dispatcher = station.dispatcher
        self._inbox = station.inbox
        self._pacer = Pacer()

    @property
    def name(self) -> str:
        return self._station.settings.name

    async def send(self, message: Sendable, *, to: Peer | None = None) -> None:
        """Queue a message, waiting while `buffer_bytes` are unconfirmed. Text goes as UTF-8."""
        data = encode_message(message)
        await self._pacer.checkpoint()
        if not self._dispatcher.batch.extend(to, data):
            while not self._add(to, data):
                await self._wait_for_room(to)

    def send_nowait(self, message: Sendable, *, to: Peer | None = None) -> None:
        """Like `send`, but raises trio.WouldBlock in place of waiting."""
        data = encode_message(message)
        if not self._add(to, data):
            self._dispatcher.make_room(self._station.target(to))
            if not self._add(to, data):
                raise trio.WouldBlock

    async def send_batch(self, messages: Iterable[Sendable], *, to: Peer | None = None) -> None:
        """Queue all the messages or none. Together they may overfill the buffer."""
        items = encode_batch(messages)
        await self._pacer.checkpoint()
        await self._wait_for_room(to)
        self._queue_batch(items, to)

    def _queue_batch(self, items: list[bytes], to: Peer | None) -> None:
        target = self._station.target(to)
        for run, size in cut_between_messages(items):
            self._dispatcher.add(target, run, size, lines=False)

    async def send_lines(self, data: bytes, *, to: Peer | None = None) -> None:
        """Queue each line of `data` as a message, all or none. This is the fastest way to send.

        The last line counts even without LF. `Batch.raw` gives the receiver the very same bytes.
        """
        if isinstance(data, str):
            raise TypeError("send_lines takes bytes; encode the text first")
        runs = cut_between_lines(data)
        await self._pacer.checkpoint()
        target = await self._wait_for_room(to)
        for run in runs:
            self._dispatcher.add(target, [run], len(run), lines=True)

    def _add(self, to: Peer | None, data: bytes) -> bool:
        target = self._target(to)
        if fits := self._dispatcher.has_room(target):
            self._dispatcher.add(target, [data], len(data) + PER_MESSAGE, lines=False)
            self._dispatcher.batch.allow(to, self._dispatcher.room(target))
        return fits

    @property
    def _is_open(self) -> bool:
        return self._station.accepts_messages

    def _target(self, to: Peer | None) -> Link | None:
        if not self._is_open:
            raise trio.ClosedResourceError("this endpoint sends no more messages")
        if to is not None and not (isinstance(to, Peer) and to._link.pool is self._station.pool):
            raise ValueError(f"`to` must be a Peer from this endpoint's events, not {to!r}")
        return self._station.target(to)

    async def _wait_for_room(self, to: Peer | None) -> Link | None:
        dispatcher = self._dispatcher
        while not dispatcher.has_room(target := self._target(to)):
            retry_at = dispatcher.make_room(target)
            if not dispatcher.has_room(target):
                await dispatcher.wait_for_change(retry_at)
                self._pacer.restart()
        return target

    async def flush(self) -> None:
        """Wait until all that was sent so far is confirmed, or for a plain peer, written.

        It waits through any outage. Raises UnconfirmedError if the endpoint closes first, or if
        messages for one peer have been dropped since the last flush.
        """
        await trio.lowlevel.checkpoint()
        raise_unconfirmed(await self._dispatcher.flush())

    async def receive(self) -> Event:
        """Confirm what was taken before, and take the next event.

        Raises trio.EndOfChannel when the endpoint is closed and every event has been taken.
        """
        return await self._next(self._inbox.take, trio.EndOfChannel)

    async def receive_batch(self) -> list[Batch | Notice]:
        """Like `receive`, but take all that has arrived, up to about 2 MiB, in batches."""
        return await self._next(self._inbox.take_batch, trio.EndOfChannel)

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[Event]:
        return self._next(self._inbox.take, StopAsyncIteration)

    async def _next(self, take: Callable[[], _T], end: type[Exception]) -> _T:
        inbox = self._inbox
        inbox.confirm()
        if inbox.queue:
            await self._pacer.checkpoint()
        while not inbox.queue:
            if self._station.closed.is_set():
                await trio.lowlevel.checkpoint()
                raise end
            await inbox.arrival.wait()
            self._pacer.restart()
        return take()

    def confirm(self, count: int | None = None) -> None:
        """Confirm the messages taken so far, or the oldest `count` of them, without taking more."""
        if count is not None and count < 0:
            raise ValueError(f"count must not be negative, not {count}")
        self._inbox.confirm(count)

    def statistics(self) -> Statistics:
        return self._station.statistics()

    async def wait_closed(self) -> None:
        """Wait until the endpoint has given up, served its one link, or been abandoned."""
        await self._station.closed.wait()

    async def abandon(self) -> None:
        """Close now, without a flush or an end of input. Leaving the block then raises nothing.

        Peers get the last confirmations. `statistics()` says what stays unconfirmed.
        """
        await self._station.part()


def raise_unconfirmed(records: list[Record]) -> None:
    if records:
        raise UnconfirmedError([message for record in records for message in record.messages()])
