"""What users would pick instead."""

import asyncio
import gc
import itertools
import sys

from .common import HOST, Tally, ask, ask_async, call, call_async, log, messages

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


def zmq_ask(port, count, size):
    socket = _zmq("PAIR", port)
    ask(count, size, socket.send, socket.recv)


def zmq_answer(port):
    socket = _zmq("REP", port, bind=True)
    while True:
        socket.send(socket.recv())


def zmq_call(port, count, size, flying):
    socket = _zmq("REQ", port)
    call(count, size, flying, lambda message: socket.send(message) or socket.recv())


def _zmq_async(kind, port, *, bind=False):
    import zmq.asyncio

    return zmq.asyncio.Socket.from_socket(_zmq(kind, port, bind=bind))


async def dealer_answer(port):
    socket = _zmq_async("ROUTER", port, bind=True)
    while True:
        await socket.send_multipart(await socket.recv_multipart())


async def dealer_call(port, count, size, flying):
    socket, waiting, numbers = _zmq_async("DEALER", port), {}, itertools.count()
    loop = asyncio.get_running_loop()

    async def request(message):
        waiting[key := next(numbers).to_bytes(8)] = answer = loop.create_future()
        await socket.send_multipart([key, message])
        return await answer

    async def read():
        while True:
            key, answer = await socket.recv_multipart()
            waiting.pop(key).set_result(answer)

    reader = asyncio.create_task(read())
    await call_async(count, size, flying, request)
    reader.cancel()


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


async def ws_ask(port, count, size):
    async with _ws_connect(port) as socket:
        await ask_async(count, size, socket.send, socket.recv)


async def trio_ws_echo(port):
    from trio_websocket import serve_websocket

    async def handler(request):
        socket = await request.accept()
        while True:
            await socket.send_message(await socket.get_message())

    await serve_websocket(handler, HOST, port, None)


async def trio_ws_ask(port, count, size):
    from trio_websocket import open_websocket

    async with open_websocket(HOST, port, "/", use_ssl=False) as socket:
        await ask_async(count, size, socket.send_message, socket.get_message)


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
    from ..crowd import tls_context

    gc.freeze()  # as the daemon does
    gc.set_threshold(20_000)
    tls = tls_context(key, server=True)
    await _ws_serve(
        port, lambda socket: socket.wait_closed(), ping_interval=1, ping_timeout=3, ssl=tls
    )


async def ws_crowd(port, count, key):
    from ..crowd import allow_descriptors, tls_context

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


async def jetstream_from_stdin(port):
    import nats

    client = await nats.connect(f"nats://{HOST}:{port}")
    stream = client.jetstream(publish_async_max_pending=1000)
    await stream.add_stream(name="t", subjects=["t"])
    for line in sys.stdin.buffer:
        await stream.publish_async("t", line)
    await stream.publish_async_completed()


async def nats_answer(port):
    import nats

    async def on_message(message):
        await message.respond(message.data)

    client = await nats.connect(f"nats://{HOST}:{port}")
    await client.subscribe("t", cb=on_message)
    await client.flush()
    print(0, flush=True)
    await asyncio.Future()


async def nats_call(port, count, size, flying):
    import nats

    async def request(message):
        return (await client.request("t", message, timeout=10)).data

    client = await nats.connect(f"nats://{HOST}:{port}")
    await call_async(count, size, flying, request)


# logging.handlers.SocketHandler


def socket_log(port, count, size):
    from logging.handlers import SocketHandler

    log(count, size, SocketHandler(HOST, port))


def socket_collect(port):
    """As our collector does, it writes each record's line."""
    import pickle
    import socket

    connection, _ = socket.create_server((HOST, port)).accept()
    with connection.makefile("rb") as stream, _stdout() as out:
        while size := int.from_bytes(stream.read(4)):
            out.write(pickle.loads(stream.read(size))["msg"].encode() + b"\n")
