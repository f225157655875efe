"""Endpoints and hand-played peers on a memory network, for tests under MockClock."""

import contextlib
import functools
import inspect
import random
from unittest import mock

import trio
import trio.testing

import chatterd_trio as ct
import wire
from chatterd_trio.testing import MemoryNetwork

ADDRESS = "127.0.0.1:9000"


def now():
    return round(trio.current_time(), 6)


def scene(test):
    """Run an async test under an autojumping clock, with a Scene as its first argument."""

    async def main(**arguments):
        with trio.fail_after(10_000_000):
            async with trio.open_nursery() as nursery:
                await test(Scene(nursery), **arguments)
                nursery.cancel_scope.cancel()

    @functools.wraps(test)
    def run(**arguments):
        clock = trio.testing.MockClock(autojump_threshold=0)
        trio.run(functools.partial(main, **arguments), clock=clock)

    run.__signature__ = _without_first_parameter(test)
    return run


def _without_first_parameter(function):

    signature = inspect.signature(function)
    return signature.replace(parameters=list(signature.parameters.values())[1:])


class Party:
    """A running endpoint, and all that it has reported."""

    def __init__(self, endpoint, scope):
        self.endpoint = endpoint
        self.log = []
        self._scope = scope
        self._reading = trio.Event()

    def __getattr__(self, name):
        return getattr(self.endpoint, name)

    def pause(self):
        self._reading = trio.Event()

    def read_on(self):
        self._reading.set()

    async def crash(self):
        self._scope.cancel()
        await trio.testing.wait_all_tasks_blocked()

    def events(self, kind):
        return [event for _, event in self.log if isinstance(event, kind)]

    def times(self, kind):
        return [time for time, event in self.log if isinstance(event, kind)]

    @property
    def texts(self):
        return [message.text for message in self.events(ct.Message)]

    async def _record(self):
        await self._reading.wait()
        async for event in self.endpoint:
            self.log.append((now(), event))
            await self._reading.wait()


class Scene:
    def __init__(self, nursery):
        self.nursery = nursery
        self.network = MemoryNetwork()

    async def listener(self, name="A", *, read=True, address=ADDRESS, **options):
        block = ct.listen(address, name=name, network=self.network, **options)
        return await self.nursery.start(self._run, block, read)

    async def connector(self, name="B", *, read=True, seed=1, address=ADDRESS, **options):
        rng = random.Random(seed)
        options = {"network": self.network} | options
        block = ct.connect(f"A@{address}", name=name, rng=rng, **options)
        return await self.nursery.start(self._run, block, read)

    async def pair(self, **options):
        both = await self.listener(**options), await self.connector(**options)
        await self.settle()
        return both

    async def _run(self, block, read, task_status):
        with trio.CancelScope() as scope:
            async with block as endpoint:
                party = Party(endpoint, scope)
                if read:
                    party.read_on()
                task_status.started(party)
                await party._record()
                await trio.sleep_forever()

    async def client(self, *frames, read=True):
        """Dial the listener by hand."""
        peer = HandPeer(await self.network.dial(ADDRESS), self.nursery, read)
        await peer.send(*frames)
        return peer

    async def server(self, behaviour):
        """Listen by hand; `behaviour` gets each stream."""
        port = await self.network.bind(ADDRESS)

        async def serve(stream):
            with contextlib.suppress(trio.BrokenResourceError):
                async with stream:
                    await behaviour(stream)

        async def accept():
            while True:
                self.nursery.start_soon(serve, (await port.accept())[0])

        self.nursery.start_soon(accept)

    settle = staticmethod(trio.testing.wait_all_tasks_blocked)


class Meter:
    """A network for one connector, which notes the time and size of each write either way."""

    def __init__(self, network):
        self._network = network
        self.up, self.down = [], []
        self.unreachable = None

    async def dial(self, address):
        if str(address) == self.unreachable:
            raise ConnectionRefusedError("connection refused")
        stream = await self._network.dial(address)
        return trio.StapledStream(_Metered(stream, self.up), _Metered(stream, self.down))

    def sent(self, since=-1):
        return sum(size for time, size in self.up if time > since)


class _Metered:
    def __init__(self, stream, log):
        self._stream, self._log = stream, log

    def __getattr__(self, name):
        return getattr(self._stream, name)

    async def send_all(self, data):
        self._log.append((now(), len(data)))
        await self._stream.send_all(data)

    async def receive_some(self, max_bytes=None):
        data = await self._stream.receive_some(max_bytes)
        self._log.append((now(), len(data)))
        return data


class HandPeer:
    def __init__(self, stream, nursery, read=True):
        self.stream = stream
        self.frames = []  # (time, type, payload)
        self.closed_at = None
        self._nursery = nursery
        if read:
            self.start_reading()

    def start_reading(self):
        self._nursery.start_soon(self._read)

    async def _read(self):
        buffer = bytearray()
        with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for data in self.stream:
                buffer += data
                self.frames += [(now(), *frame) for frame in wire.pop_frames(buffer)]
        self.closed_at = now()

    async def send(self, *frames):
        if frames:
            await self.stream.send_all(b"".join(frames))
        await trio.testing.wait_all_tasks_blocked()

    def keep_pinging(self):
        async def ping():
            with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                while True:
                    await self.stream.send_all(wire.ping())
                    await trio.sleep(1)

        self._nursery.start_soon(ping)

    def payloads(self, kind):
        return [payload for _, each, payload in self.frames if each == kind]

    def times(self, kind):
        return [time for time, each, _ in self.frames if each == kind]


async def refusal(s, listener, name, tls):
    """Why the listener turns this peer away, or None if it links."""
    before = len(listener.log)
    with mock.patch.object(ct.Tls, "check_own_name"):  # as an impostor would
        peer = await s.connector(name, tls=tls if isinstance(tls, ct.Tls) else ct.Tls(**tls))
    await trio.sleep(1)
    await peer.crash()
    events = [event for _, event in listener.log[before:]]
    if any(isinstance(event, ct.Linked) for event in events):
        return None
    return next(event.reason for event in events if isinstance(event, ct.Rejected))
