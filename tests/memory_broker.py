"""JetStream as a room sees it, in memory. The host that a listener names picks its way there."""

import collections
import contextlib
import os

import trio

from chatterd_trio.store.broker import Entry, Facts, StreamKind
from chatterd_trio.store.errors import RoomLostError


class MemoryJetStream:
    def __init__(self):
        self.max_bytes = 1 << 20
        self.ways = collections.defaultdict(lambda: Way(self))
        self.delete()

    def delete(self):
        self.id = self.size = None
        self.log = collections.OrderedDict()  # by number: the key and the entry
        self.lasts = {stream: {} for stream in StreamKind}
        self.numbers = dict.fromkeys(StreamKind, 0)
        self.bytes = 0
        self.grown = trio.Event()
        for way in self.ways.values():
            way.cut()

    @contextlib.asynccontextmanager
    async def open(self, nats, size, timeout):
        way = self.ways[nats.servers]
        way.size = size
        try:
            yield way
        finally:
            way.cut()

    def lose_all_but(self, count):
        """As a power loss can."""
        self.log = collections.OrderedDict(list(self.log.items())[:count])
        self.lasts[StreamKind.LOG] = dict(self.log.values())
        self.numbers[StreamKind.LOG] = count

    def put(self, stream, key, expected, data):
        assert len(data) <= self.max_bytes
        last = self.lasts[stream].get(key)
        if expected not in (None, last.number if last else 0):
            return None
        self.numbers[stream] += 1
        self.lasts[stream][key] = entry = Entry(self.numbers[stream], trio.current_time(), data)
        if stream is StreamKind.LOG:
            self.log[entry.number] = key, entry
            self.bytes += len(data)
            while self.bytes > self.size:
                old_key, old = self.log.popitem(last=False)[1]
                self.bytes -= len(old.data)
                if self.lasts[stream][old_key] is old:
                    del self.lasts[stream][old_key]
            self.grown.set()
            self.grown = trio.Event()
        return entry.number


class Way:
    """One listener's Broker."""

    servers = 1

    def __init__(self, jetstream):
        self._jetstream = jetstream
        self.is_away = self._is_connected = False
        self.delay = 0  # of each call, on its way there and again on its way back
        self.loses_answers = 0  # of so many puts to the log
        self._words = []
        self._stirred = trio.Event()

    @property
    def max_bytes(self):
        return self._jetstream.max_bytes

    def cut(self, *, stays_away=False):
        self._is_connected, self.is_away, self._words = False, stays_away, []
        self._stirred.set()

    async def _travel(self):
        await trio.sleep(self.delay)
        if not self._is_connected:
            raise ConnectionError("cut off")

    async def connect(self, *, may_create):
        jetstream = self._jetstream
        self._is_connected = not self.is_away
        await self._travel()
        if jetstream.id is None and not may_create:
            raise RoomLostError("deleted")
        if jetstream.id is None:
            jetstream.id, jetstream.size = os.urandom(16), self.size
        return await self.facts()

    async def facts(self):
        await self._travel()
        jetstream, last = self._jetstream, self._jetstream.numbers[StreamKind.LOG]
        return Facts(jetstream.id, jetstream.size, next(iter(jetstream.log), last + 1), last)

    async def put(self, stream, puts):
        await self._travel()
        numbers = [self._jetstream.put(stream, *each) for each in puts]
        if self.loses_answers and stream is StreamKind.LOG:
            self.loses_answers -= 1
            self.cut()
        await self._travel()
        return numbers

    async def last(self, stream, keys):
        await self._travel()
        found = [self._jetstream.lasts[stream].get(key) for key in keys]
        await self._travel()
        return found

    async def get(self, number):
        await self._travel()
        return self._jetstream.log.get(number, (None, None))[1]

    async def read(self, number):
        jetstream = self._jetstream
        with trio.move_on_after(1):
            while not jetstream.log or number > jetstream.numbers[StreamKind.LOG]:
                await jetstream.grown.wait()
        await self._travel()
        start = max(number, next(iter(jetstream.log), 0))
        return [
            jetstream.log[each][1] for each in range(start, start + 16) if each in jetstream.log
        ]

    async def say(self, words):
        await self._travel()
        assert all(len(word) <= self.max_bytes for word in words)
        for way in self._jetstream.ways.values():
            if way._is_connected:
                way._words += words
                way._stirred.set()

    async def hear(self):
        while self._is_connected and not self._words:
            self._stirred = trio.Event()
            await self._stirred.wait()
        await self._travel()
        words, self._words = self._words, []
        return words
