"""The ends of each contender, as their documentation would have them: python -m ... NAME ARGS.

A function that is async runs on Trio if its name begins with `trio_`, and otherwise on uvloop.
"""

import asyncio
import collections
import contextlib
import gc
import inspect
import itertools
import statistics
import sys
import time

HOST = "127.0.0.1"
BATCH = 1000


def messages(count, size):
    pool = [(b"%07d" % number).ljust(size, b"x")[:size] for number in range(min(count, BATCH))]
    return list(itertools.islice(itertools.cycle(pool), count))


class CheckedAtOnce(list):
    """Keeping long messages would measure page faults, so keep the equal ones that were sent."""

    def __init__(self, sent):
        self._sent = sent

    def append(self, message):
        same = self._sent[len(self)]
        assert message == same
        super().append(same)

    def extend(self, messages):
        for message in messages:
            self.append(message)


class Tally:
    """Keeps what arrives, and at the end checks it and prints millions a second."""

    def __init__(self, count, size, copies=1):
        self._sent, self._copies = messages(count, size), copies
        self.got, self.total = CheckedAtOnce(self._sent) if size > 1000 else [], count * copies

    def start(self):
        self._started = time.perf_counter(), len(self.got)

    def report(self):
        start, before = self._started
        rate = (self.total - before) / (time.perf_counter() - start) / 1e6
        if self._copies == 1:
            assert self.got == self._sent
        else:
            assert collections.Counter(self.got) == collections.Counter(self._sent * self._copies)
        print(rate, flush=True)


def report_round_trips(times):
    print(statistics.median(times[len(times) // 10 :]) * 1e6, flush=True)


# chatterd-trio


def _listen(port, **options):
    import chatterd_trio

    return chatterd_trio.listen(f"{HOST}:{port}", name="A", **options)


def _connect(port):
    import chatterd_trio

    return chatterd_trio.connect(f"A@{HOST}:{port}", name="B")


async def _take_singly(endpoint, tally, count):
    from chatterd_trio import Message

    got = tally.got
    async for event in endpoint:
        if type(event) is Message:
            if not got:
                tally.start()
            got.append(event.data)
            if not (count := count - 1):
                return


async def _take_batches(endpoint, tally, count):
    from chatterd_trio import Batch

    while count:
        for event in await endpoint.receive_batch():
            if type(event) is Batch:
                if not tally.got:
                    tally.start()
                tally.got.extend(event.messages)
                count -= len(event)


async def trio_take(port, count, size, senders, batches):
    tally = Tally(count, size, senders)
    async with _listen(port) as hub:
        await (_take_batches if batches else _take_singly)(hub, tally, tally.total)
        hub.confirm()
        tally.report()


async def trio_give(port, count, size, senders, batches):
    import trio

    todo = messages(count, size)

    async def give():
        async with _connect(port) as link:
            if batches:
                for start in range(0, count, BATCH):
                    await link.send_batch(todo[start : start + BATCH])
            else:
                for message in todo:
                    await link.send(message)

    async with trio.open_nursery() as nursery:
        for _ in range(senders):
            nursery.start_soon(give)


def blocking_take(port, count, size, senders, batches):
    from chatterd_trio import Batch, Message, blocking

    tally = Tally(count, size)
    got = tally.got
    with blocking.listen(f"{HOST}:{port}", name="A") as hub:
        for event in (
            itertools.chain.from_iterable(iter(hub.receive_batch, None)) if batches else hub
        ):
            if type(event) in (Message, Batch):
                if not got:
                    tally.start()
                got.extend(event.messages) if batches else got.append(event.data)
                if len(got) == count:
                    hub.confirm()
                    return tally.report()


def blocking_give(port, count, size, senders, batches):
    from chatterd_trio import blocking

    todo = messages(count, size)
    with blocking.connect(f"A@{HOST}:{port}", name="B") as link:
        if batches:
            for start in range(0, count, BATCH):
                link.send_batch(todo[start : start + BATCH])
        else:
            for message in todo:
                link.send(message)


async def trio_echo(port):
    from chatterd_trio import Message

    async with _listen(port) as hub:
        async for event in hub:
            if type(event) is Message:
                await hub.send(event.data, to=event.peer)


async def trio_ask(port, count):
    from chatterd_trio import Message

    times = []
    async with _connect(port) as link:
        for message in messages(count, 64):
            start = time.perf_counter()
            await link.send(message)
            while type(event := await link.receive()) is not Message:
                pass
            times.append(time.perf_counter() - start)
            assert event.data == message
    report_round_trips(times)


def blocking_echo(port):
    from chatterd_trio import Message, blocking

    with blocking.listen(f"{HOST}:{port}", name="A") as hub:
        for event in hub:
            if type(event) is Message:
                hub.send(event.data, to=event.peer)


def blocking_ask(port, count):
    from chatterd_trio import Message, blocking

    with blocking.connect(f"A@{HOST}:{port}", name="B") as link:
        _ask(count, link.send, lambda: next(event for event in link if type(event) is Message).data)


def _ask(count, send, receive):
    times = []
    for message in messages(count, 64):
        start = time.perf_counter()
        send(message)
        answer = receive()
        times.append(time.perf_counter() - start)
        assert answer == message
    report_round_trips(times)


async def trio_room(port):
    async with _listen(port, relay=True) as hub:
        while True:
            await hub.receive_batch()


async def trio_members(port, count, members):
    import trio

    tally = Tally(count, 64, members)
    async with contextlib.AsyncExitStack() as stack:
        speaker, *others = [
            await stack.enter_async_context(_connect(port)) for _ in range(members + 1)
        ]
        await trio.sleep(1)
        async with trio.open_nursery() as nursery:
            for member in others:
                nursery.start_soon(_take_singly, member, tally, count)
            for message in messages(count, 64):
                await speaker.send(message)
        tally.report()


# pyzmq


def _zmq(kind, port, *, bind=False):
    import zmq

    socket = zmq.Context.instance().socket(getattr(zmq, kind))
    socket.hwm = 100_000
    (socket.bind if bind else socket.connect)(f"tcp://{HOST}:{port}")
    return socket


def _zmq_flush(*sockets):
    for socket in sockets:
        socket.close(linger=-1)
    sockets[0].context.term()


def zmq_to_stdout(port, count):
    """With a count of 0, it flushes each line."""
    receive, out = _zmq("PULL", port, bind=True).recv, _stdout()
    while not count:
        out.write(receive())
        out.flush()
    for _ in range(count):
        out.write(receive())
    out.flush()


def zmq_from_stdin(port):
    socket = _zmq("PUSH", port)
    for line in sys.stdin.buffer:
        socket.send(line)
    _zmq_flush(socket)


def zmq_take(port, count, size, senders, batches):
    receive, tally = _zmq("PULL", port, bind=True).recv, Tally(count, size, senders)
    tally.got.append(receive())
    tally.start()
    tally.got.extend(receive() for _ in range(tally.total - 1))
    tally.report()


def zmq_give(port, count, size, senders, batches):
    sockets = [_zmq("PUSH", port) for _ in range(senders)]
    for message in messages(count, size):
        for socket in sockets:
            socket.send(message)
    _zmq_flush(*sockets)


def zmq_echo(port):
    socket = _zmq("PAIR", port, bind=True)
    while True:
        socket.send(socket.recv())


def zmq_ask(port, count):
    socket = _zmq("PAIR", port)
    _ask(count, socket.send, socket.recv)


def _stdout():
    return open(1, "wb", buffering=1 << 16, closefd=False)


# websockets


async def _ws_serve(port, handler, **options):
    from websockets.asyncio.server import serve

    async with serve(handler, HOST, port, compression=None, max_size=None, **options) as server:
        await server.serve_forever()


def _ws_connect(port, **options):
    from websockets.asyncio.client import connect

    scheme = "wss" if options.get("ssl") else "ws"
    return connect(
        f"{scheme}://{HOST}:{port}", compression=None, max_size=None, proxy=None, **options
    )


async def ws_to_stdout(port, count):
    async def handler(socket):
        with _stdout() as out:
            async for line in socket:
                out.write(line)

    await _ws_serve(port, handler)


async def ws_from_stdin(port):
    async with _ws_connect(port) as socket:
        for line in sys.stdin.buffer:
            await socket.send(line)


async def _ws_take(socket, tally, count):
    for _ in range(count):
        message = await socket.recv()
        if not tally.got:
            tally.start()
        tally.got.append(message)


async def ws_take(port, count, size, senders, batches):
    async def handler(socket):
        await _ws_take(socket, tally := Tally(count, size), count)
        tally.report()

    await _ws_serve(port, handler)


async def ws_give(port, count, size, senders, batches):
    async with _ws_connect(port) as socket:
        for message in messages(count, size):
            await socket.send(message)


async def ws_echo(port):
    async def handler(socket):
        async for message in socket:
            await socket.send(message)

    await _ws_serve(port, handler)


async def _ask_async(count, send, receive):
    times = []
    for message in messages(count, 64):
        start = time.perf_counter()
        await send(message)
        answer = await receive()
        times.append(time.perf_counter() - start)
        assert answer == message
    report_round_trips(times)


async def ws_ask(port, count):
    async with _ws_connect(port) as socket:
        await _ask_async(count, socket.send, socket.recv)


async def trio_ws_echo(port):
    from trio_websocket import serve_websocket

    async def handler(request):
        socket = await request.accept()
        while True:
            await socket.send_message(await socket.get_message())

    await serve_websocket(handler, HOST, port, None)


async def trio_ws_ask(port, count):
    from trio_websocket import open_websocket

    async with open_websocket(HOST, port, "/", use_ssl=False) as socket:
        await _ask_async(count, socket.send_message, socket.get_message)


async def ws_room(port):
    from websockets.asyncio.server import broadcast

    async def handler(socket):
        others = socket.server.connections - {socket}  # the speaker connects last
        async for message in socket:
            broadcast(others, message)

    await _ws_serve(port, handler)


async def ws_members(port, count, members):
    tally = Tally(count, 64, members)
    *others, speaker = [await _ws_connect(port) for _ in range(members + 1)]
    async with asyncio.TaskGroup() as group:
        for member in others:
            group.create_task(_ws_take(member, tally, count))
        for message in messages(count, 64):
            await speaker.send(message)
    tally.report()


async def ws_idle(port, key):
    from .crowd import tls_context

    gc.freeze()  # as the daemon does
    gc.set_threshold(20_000)
    tls = tls_context(key, server=True)
    await _ws_serve(
        port, lambda socket: socket.wait_closed(), ping_interval=1, ping_timeout=3, ssl=tls
    )


async def ws_crowd(port, count, key):
    from .crowd import allow_descriptors, tls_context

    allow_descriptors()
    tls = tls_context(key, server=False)
    sockets = [await _ws_connect(port, ping_interval=None, ssl=tls) for _ in range(count)]
    print(len(sockets), flush=True)
    await asyncio.Future()


# nats-py


async def nats_to_stdout(port, count):
    import nats

    done, out = asyncio.Event(), _stdout()

    async def on_message(message):
        nonlocal count
        out.write(message.data)
        if not (count := count - 1):
            done.set()

    client = await nats.connect(f"nats://{HOST}:{port}")
    await client.subscribe("t", cb=on_message)
    await done.wait()
    out.flush()


async def nats_from_stdin(port):
    import nats

    client = await nats.connect(f"nats://{HOST}:{port}")
    for line in sys.stdin.buffer:
        await client.publish("t", line)
    await client.drain()


if __name__ == "__main__":
    function = globals()[sys.argv[1]]
    arguments = [int(word) if word.isdigit() else word for word in sys.argv[2:]]
    if not inspect.iscoroutinefunction(function):
        function(*arguments)
    elif sys.argv[1].startswith("trio_"):
        import trio

        trio.run(function, *arguments)
    else:
        import uvloop

        uvloop.run(function(*arguments))
