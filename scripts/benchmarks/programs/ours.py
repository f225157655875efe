"""chatterd-trio. Called as `aio_...`, a function `trio_...` runs on uvloop instead."""

import contextlib
import importlib
import itertools
import os
import sys
import time

from .common import BATCH, HOST, Tally, ask, call, call_async, log, messages, report_round_trips


def _api():
    return importlib.import_module("chatterd_trio" + ".aio" * sys.argv[1].startswith("aio_"))


def _room():
    return {"relay": True, "nats": url} if (url := os.environ.get("BENCH_NATS")) else {}


def _listen(port, **options):
    return _api().listen(f"{HOST}:{port}", name="A", **options, **_room())


def _connect(port, name="B", **options):
    return _api().connect(f"A@{HOST}:{port}", name=name, **options)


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
    import anyio

    todo = messages(count, size)

    async def give():
        async with _connect(port) as link:
            if batches:
                for start in range(0, count, BATCH):
                    await link.send_batch(todo[start : start + BATCH])
            else:
                for message in todo:
                    await link.send(message)

    async with anyio.create_task_group() as group:
        for _ in range(senders):
            group.start_soon(give)


def blocking_take(port, count, size, senders, batches):
    from chatterd_trio import Batch, Message, blocking

    tally = Tally(count, size)
    got = tally.got
    with blocking.listen(f"{HOST}:{port}", name="A", **_room()) as hub:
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


async def trio_ask(port, count, size):
    from chatterd_trio import Message

    times = []
    async with _connect(port) as link:
        for message in messages(count, size):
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


def blocking_ask(port, count, size):
    from chatterd_trio import Message, blocking

    with blocking.connect(f"A@{HOST}:{port}", name="B") as link:
        ask(
            count,
            size,
            link.send,
            lambda: next(event for event in link if type(event) is Message).data,
        )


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


async def trio_audience(port, count, members):
    """It prints a line when all are present, and then millions of deliveries a second."""
    import trio

    from chatterd_trio import Batch, Presence

    said, firsts = b"\n".join([*messages(count, 64), b""]), []

    async def hear(name, task_status):
        async with _connect(port, name) as member:
            while type(await member.receive()) is not Presence:
                pass
            task_status.started()
            at = 0
            while at < len(said):
                for batch in (e for e in await member.receive_batch() if type(e) is Batch):
                    firsts.append(time.perf_counter())
                    assert said.startswith(batch.raw, at)
                    at += len(batch.raw)

    async with trio.open_nursery() as nursery:
        for number in range(members):
            await nursery.start(hear, f"{port}-{number}")
        print(members, flush=True)
    print(count * members / (firsts[-1] - firsts[0]) / 1e6, flush=True)


async def trio_speakers(port, count, speakers, pause_ms):
    """Each waits for every confirmation. It prints how many there were in a second."""
    import trio

    async def speak(link):
        for message in messages(count, 64):
            await link.send(message)
            await link.flush()
            await trio.sleep(pause_ms / 1000)

    async with contextlib.AsyncExitStack() as stack:
        links = [
            await stack.enter_async_context(_connect(port, f"s{number}", guest=True))
            for number in range(speakers)
        ]
        await trio.sleep(1)
        start = time.perf_counter()
        async with trio.open_nursery() as nursery:
            for link in links:
                nursery.start_soon(speak, link)
        print(count * speakers / (time.perf_counter() - start), flush=True)


# Taking what is there already, so that no sender is the limit. `way` is how.


async def trio_drain(port, count, size, way):
    tally = Tally(count, size)
    got = tally.got

    async def handler(message):
        got.append(message.data)
        if len(got) in (1, count):
            tally.start() if len(got) == 1 else tally.report()

    async with _listen(port, confirm="manual" if way == "manual" else "auto") as hub:
        if way == "serve":
            await hub.serve(handler)
        async for message in hub.messages():
            got.append(message.data)
            if way == "manual":
                message.confirm()
            if len(got) in (1, count):
                tally.start() if len(got) == 1 else tally.report()


def blocking_drain(port, count, size, way):
    from chatterd_trio import blocking

    tally = Tally(count, size)
    got = tally.got

    def handler(message):
        got.append(message.data)
        if len(got) in (1, count):
            tally.start() if len(got) == 1 else tally.report()

    confirm = "manual" if way == "manual" else "auto"
    with blocking.listen(f"{HOST}:{port}", name="A", confirm=confirm) as hub:
        if way == "serve":
            hub.serve(handler)
        for message in hub.messages():
            got.append(message.data)
            if way == "manual":
                message.confirm()
            if len(got) in (1, count):
                tally.start() if len(got) == 1 else tally.report()


async def trio_answer(port):
    async def handler(message):
        return message.data

    async with _listen(port) as hub:
        await hub.serve(handler, concurrency=100)


async def trio_call(port, count, size, flying):
    async with _connect(port) as link:
        await call_async(count, size, flying, link.request)


def blocking_answer(port):
    from chatterd_trio import blocking

    blocking.listen(f"{HOST}:{port}", name="A").serve(lambda message: message.data)


def blocking_call(port, count, size, flying):
    from chatterd_trio import blocking

    with blocking.connect(f"A@{HOST}:{port}", name="B") as link:
        call(count, size, flying, link.request)


def link_log(port, count, size):
    from chatterd_trio.handlers import LinkHandler

    log(count, size, LinkHandler(f"A@{HOST}:{port}"))
