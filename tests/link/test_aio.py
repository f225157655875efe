"""On real sockets, under asyncio's own loop and uvloop."""

import asyncio
import contextlib
import functools
import itertools
import random
import threading

import pytest
import trio
import uvloop

import chatterd_trio as ct
from chatterd_trio import aio
from processes import PATIENCE


def on_each_loop(test):
    """It gets a listener and a connector, and must leave the thread free of Trio."""

    async def main():
        async with (
            asyncio.timeout(PATIENCE),
            aio.listen("127.0.0.1:0", name="A") as hub,
            aio.connect(f"A@{hub.address}", name="B", buffer_bytes=50_000, backoff=0.01) as link,
        ):
            await test(hub, link)

    @pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
    def wrapper(run):
        run(main())
        assert not trio.lowlevel.in_trio_run()

    return wrapper


@contextlib.asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    yield task
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


async def cancelled_at_random(rng, call):
    """Returns None if it was, after a few turns of the loop."""
    task = asyncio.create_task(call)
    for _ in range(rng.randrange(6)):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    return None if task.cancelled() else [task.result()]


@on_each_loop
async def test_a_cancelled_call_has_sent_or_taken_nothing(hub, link):
    rng, sent, got = random.Random(1), [], []

    async def send():
        for number in itertools.count():
            text = f"{number:01000}"
            ways = (
                link.send,
                lambda it: link.send_batch([it]),
                lambda it: link.send_lines(it.encode()),
            )
            if await cancelled_at_random(rng, rng.choice(ways)(text)):
                sent.append(text)
            if len(sent) == 1000:
                return

    async with running(send()):
        while len(got) < 1000:
            if taken := await cancelled_at_random(rng, anext(hub.messages())):
                got.append(taken[0].text)
    hub.confirm()
    assert got == sent


@on_each_loop
async def test_a_full_buffer_is_waited_out_or_timed_out(hub, link):
    with contextlib.suppress(aio.WouldBlock):
        for count in itertools.count():  # noqa: B007
            link.send_nowait(bytes(1000))
    for call in (link.send("never"), link.flush()):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(call, 0.05)
    got = []

    async def handler(message):
        got.append(message.data)

    async with running(hub.serve(handler)):
        await link.send("last")
        await link.flush()
    assert got == [bytes(1000)] * count + [b"last"]


@on_each_loop
async def test_requests_run_at_once_and_a_timeout_cancels_the_handler(hub, link):
    barrier, stopped = asyncio.Barrier(100), asyncio.Event()

    async def handler(message):
        if message.text == "stray":
            (future := asyncio.Future()).cancel()
            await future
        if message.text == "hang":
            try:
                await asyncio.Future()
            finally:
                await asyncio.sleep(0.01)  # which a second cancellation would end
                stopped.set()
        await barrier.wait()
        return message.text * 2

    async with running(link.serve(handler, 100)):
        with pytest.raises(ct.RequestError, match="cancelled"):
            await hub.request("stray", "B")
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.2):
                await hub.request("hang", "B")
        await stopped.wait()
        answers = await asyncio.gather(*(hub.request(str(each), "B") for each in range(100)))
    assert answers == [b"%d" % each * 2 for each in range(100)]


@on_each_loop
async def test_a_handlers_exception_comes_out_as_itself_and_its_message_stays(hub, link):
    async def handler(message):
        raise KeyError

    await link.send("job")
    with pytest.raises(KeyError):
        await hub.serve(handler, 3)
    assert link.statistics().unconfirmed_messages == 1
    (await anext(hub.messages())).confirm()


@on_each_loop
async def test_a_stream_sends_all_or_nothing(hub, link):
    may_read, rng, sent = asyncio.Event(), random.Random(2), bytearray()

    async def echo(stream):
        await may_read.wait()
        await stream.send_all(b"".join([data async for data in stream]))

    async with running(hub.serve_streams("echo", echo)), await link.open_stream("echo") as stream:
        for number in range(200):
            if number == 100:
                may_read.set()
            if await cancelled_at_random(rng, stream.send_all(data := rng.randbytes(100_000))):
                sent += data
        await stream.send_eof()
        assert b"".join([data async for data in stream]) == sent != b""


def test_the_ways_out_of_the_block(nobody, tmp_path):
    connect = functools.partial(aio.connect, f"A@{nobody}", name="B", linger=0.05)

    async def leave(error, **options):
        async with connect(**options) as link:
            await link.send("x")
            if options:
                await link.sync()
            if error:
                raise error
        return link

    async def main():
        with pytest.raises(ct.UnconfirmedError):
            await leave(None)
        with pytest.raises(KeyError, match="1 of the messages sent were not confirmed"):
            await leave(KeyError())
        with pytest.raises(TimeoutError):
            await timed_out()
        with pytest.raises(OSError, match="in use"):
            await aio.listen(nobody, name="A").__aenter__()
        link = await leave(None, state=tmp_path)
        with pytest.raises(aio.ClosedResourceError):
            await link.send("late")
        await link.wait_closed()

    async def timed_out():
        async with asyncio.timeout(0.05), connect(linger=99) as link:
            await link.send("x")

    asyncio.run(main())


def test_a_block_that_is_never_left_leaves_the_thread_usable(nobody):
    blocks = []

    async def main():
        blocks.append(aio.connect(f"A@{nobody}", name="B"))
        await blocks[-1].__aenter__()

    for _ in range(2):
        asyncio.run(main())
        assert not trio.lowlevel.in_trio_run()


def test_loops_in_two_threads_link_under_tls_and_survive_a_blocked_loop(tmp_path):
    ct.generate_key(key := tmp_path / "key")
    options = {"tls": ct.Tls.from_key(key), "heartbeat": 0.02, "timeout": 0.2}

    async def call(address):
        assert await aio.peek(f"A@{address}", **options) == "A"
        async with aio.connect(f"A@{address}", name="B", backoff=0.01, **options) as link:
            return [await link.request(each) for each in ("x", bytes(3 << 20))]

    async def handler(message):
        threading.Event().wait(0.5 * (message.text == "x"))
        return message.data

    async def main():
        async with (
            aio.listen("127.0.0.1:0", name="A", **options) as hub,
            running(hub.serve(handler)),
        ):
            return await asyncio.to_thread(asyncio.run, call(hub.address))

    assert asyncio.run(main()) == [b"x", bytes(3 << 20)]
