"""The tasks between a room and JetStream.

    liaison: run these until one fails, connect to the next server, again
    ├── speak      puts what was said into the log, one batch at a time
    ├── follow     reads the log's end
    ├── catch up   reads earlier parts, for those that are behind
    ├── places     stores where members stand
    └── talk, hear words with the other listeners

Each may be cancelled at any wait. The core keeps what it has not heard the fate of, so there is
one way to recover from every fault.
"""

import contextlib
import itertools
import math
from collections.abc import Awaitable, Callable
from typing import Final

import trio

from ..core.broker.room import BrokerRoom
from ..core.events import NatsFailing, NatsWorking
from ..store.broker import Broker, Facts, Put, StreamKind
from ..store.errors import NatsError, RoomLostError
from ..store.log_client import LogClient
from .station import Station
from .waking import Wakeup

_RETRY: Final = 0.5
_TRIES_FOR_A_LOST_ROOM: Final = 4  # a cluster that is starting may not know it yet
_LAST_PLACES: Final = 1.0
_CONTENDED: Final = 0.005


class _Duty:
    """Work that falls due at a time, which any change to the node may bring forward."""

    def __init__(self, due_at: Callable[[], float]) -> None:
        self._due_at = due_at
        self._wakeup = Wakeup()
        self._waits_until = -math.inf

    def look(self) -> None:
        if self._wakeup.is_awaited and self._due_at() < self._waits_until:
            self._wakeup.wake()

    async def wait(self) -> None:
        while (due_at := self._due_at()) > trio.current_time():
            self._waits_until = due_at
            with trio.move_on_at(due_at):
                await self._wakeup.wait()


def _when(is_due: object) -> float:
    return -math.inf if is_due else math.inf


class Liaison:
    def __init__(self, station: Station, room: BrokerRoom, broker: Broker, room_id: bytes) -> None:
        self._station = station
        self._room = room
        self._broker = broker
        self._log = LogClient(broker)
        self._room_id = room_id
        self._speaking = _Duty(lambda: _when(room.has_more_to_say))
        self._catching_up = _Duty(lambda: _when(room.log.shelf.wanted))
        self._placing = _Duty(lambda: room.places.due_at)
        self._talking = _Duty(lambda: room.fellows.due_at)
        self._tries = itertools.count(1)
        self.failing: str | None = None
        self._said: set[str] = set()  # of this outage
        self.error: NatsError | None = None

    def look(self) -> None:
        """The node has changed."""
        for duty in (self._speaking, self._catching_up, self._placing, self._talking):
            duty.look()

    async def run(self) -> None:
        tasks = self._speak, self._follow, self._catch_up, self._keep_places, self._talk, self._hear
        try:
            while True:
                async with trio.open_nursery() as nursery:
                    for task in tasks:
                        nursery.start_soon(self._repeat, task, nursery.cancel_scope)
                await self._reconnect()
        except RoomLostError as error:
            self.error = error
            self._station.cut_off()

    async def finish(self) -> None:
        """After `run`: store where our members stood, so that they are sent nothing twice."""
        self._room.hearers.note_closing(self._station.now())
        with trio.move_on_after(_LAST_PLACES), contextlib.suppress(ConnectionError, NatsError):
            while not self.failing and self._room.places.due_at == -math.inf:
                await self._store_places()

    async def _repeat(self, step: Callable[[], Awaitable[None]], scope: trio.CancelScope) -> None:
        try:
            while True:
                await step()
                self._station.carry_out()
        except (ConnectionError, NatsError) as error:
            if not scope.cancel_called:
                self._note(str(error))
                scope.cancel()

    async def _reconnect(self) -> None:
        """Raises RoomLostError."""
        losses = 0
        while True:
            self._room.fellows.start_over(self._station.now())
            await trio.sleep(_RETRY if next(self._tries) % self._broker.servers == 0 else 0)
            try:
                await self._check(await self._broker.connect(may_create=False))
            except RoomLostError:
                if (losses := losses + 1) >= _TRIES_FOR_A_LOST_ROOM * self._broker.servers:
                    raise
            except NatsError as error:
                self._note(str(error), is_news=True)
            except ConnectionError:
                pass
            else:
                return self._room.fellows.start_over(self._station.now())

    async def _check(self, facts: Facts) -> None:
        """Raises RoomLostError unless it is the log that we were reading, with all that we know."""
        if facts.id != self._room_id:
            raise RoomLostError("the room's stream has been deleted, and made anew")
        number, head = self._room.log.last_read
        is_short = facts.last < max(number, self._room.speaking.last_number)
        if is_short or (number and await self._log.head_at(number) not in (head, None)):
            raise RoomLostError("JetStream has lost messages that it had acknowledged")
        if facts.first > self._room.log.end.number:
            self._room.skip_to(facts.first)

    def _note(self, reason: str | None, *, is_news: bool = False) -> None:
        """An outage is said once, and again only for what a person must put right."""
        was_failing, self.failing = self.failing, reason
        if bool(reason) != bool(was_failing) or (is_news and reason not in self._said):
            self._said = self._said | {reason} if reason else set()
            self._station.node.inbox.post(NatsFailing(reason) if reason else NatsWorking())
            self._station.carry_out()

    # One step of each task

    async def _speak(self) -> None:
        await self._speaking.wait()
        speaking = self._room.speaking
        self._room.outgoing.seal(self._station.now())
        if chains := speaking.chains_to_look_at():
            for each, last in zip(chains.items(), await self._log.last(list(chains)), strict=True):
                speaking.note_last(*each, *last)
        if drafts := speaking.draft(self._log.max_content):
            for draft, number in zip(drafts, await self._log.add(drafts), strict=True):
                if number is not None:
                    speaking.note_added(draft, number)
        else:
            await trio.lowlevel.checkpoint()

    async def _follow(self) -> None:
        room = self._room
        if found := await self._log.read(number := room.log.end.number):
            room.extend(found)
        elif room.speaking.last_number >= number and (first := await self._first()) > number:
            room.skip_to(first)
        if self.failing:
            self._note(None)

    async def _catch_up(self) -> None:
        await self._catching_up.wait()
        log = self._room.log
        _, number = next(iter(log.shelf.wanted))
        if found := await self._log.read(number):
            self._room.hearers.wake(log.fill(number, found))
        elif (first := await self._first()) > number:
            self._room.hearers.wake(log.note_gone(number, first))

    async def _first(self) -> int:
        return (await self._broker.facts()).first

    async def _keep_places(self) -> None:
        await self._placing.wait()
        await self._store_places()

    async def _store_places(self) -> None:
        places, broker = self._room.places, self._broker
        keys = places.take_due(self._station.now())
        stored = await broker.last(StreamKind.PLACES, keys)
        last = (await broker.facts()).last if places.has_newcomers(keys) else None
        now = self._station.now()
        revisions = [
            places.revise(key, entry.data if entry else b"", last, broker.max_bytes, now)
            for key, entry in zip(keys, stored, strict=True)
        ]
        puts = [
            Put(revision.key, entry.number if entry else 0, revision.data)
            for revision, entry in zip(revisions, stored, strict=True)
        ]
        numbers = await broker.put(StreamKind.PLACES, puts)
        for revision, number in zip(revisions, numbers, strict=True):
            if number is not None:
                self._room.hearers.note_stored(revision)
        if not any(numbers):
            await trio.sleep(_CONTENDED)

    async def _talk(self) -> None:
        await self._talking.wait()
        await self._broker.say(self._room.take_words(self._broker.max_bytes, self._station.now()))

    async def _hear(self) -> None:
        self._room.hear(await self._broker.hear(), self._station.now())
