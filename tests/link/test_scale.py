"""Work grows in line with the job. It is counted in function calls, which no load can disturb."""

import sys
import tracemalloc

import pytest
import trio

import wire
from chatterd_trio.wire.control import Greeting, Resume, Start
from scenes import scene


async def calls_during(job, *arguments):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        await job(*arguments)
    finally:
        sys.setprofile(None)
    return calls


def cost_of(job, size):
    @scene
    async def run(s):
        costs.append(await job(s, size))

    costs = []
    run()
    return costs[0]


async def blocked_senders(s, count):
    _, b = await s.pair(buffer_bytes=1000)

    async def send_all():
        async with trio.open_nursery() as nursery:
            for _ in range(count):
                nursery.start_soon(b.send, bytes(1000))

    return await calls_during(send_all)


async def plain_peers_behind_a_blocked_user(s, count):
    await s.listener(read=False, buffer_bytes=1000)

    async def come():
        for _ in range(count):
            await s.client(wire.join("P"), wire.msg("x" * 1000), read=False)

    return await calls_during(come)


async def flushing_senders(s, count):
    a, b = await s.listener(read=False), await s.connector()

    async def send_and_flush():
        await b.send("x")
        await b.flush()

    async def send_all():
        async with trio.open_nursery() as nursery:
            for _ in range(count):
                nursery.start_soon(send_and_flush)
                await trio.lowlevel.checkpoint()
            for _ in range(count + 2):
                await a.receive()
                await trio.sleep(0.001)
            a.confirm()

    return await calls_during(send_all)


async def statistics_offline(s, count):
    b = await s.connector()

    async def send_all():
        for number in range(1, count + 1):
            await b.send_lines(b"x\n")
            assert b.statistics().unconfirmed_messages == number

    return await calls_during(send_all)


async def fill_a_room(s, count):
    """With members that have long names, and never take anything."""
    a = await s.listener(relay=True)
    for number in range(count):
        await s.client(
            wire.join(f"{number:0255}"),
            Greeting(number.to_bytes(16), 3000).encode(),
            Resume(b"s" * 16, bytes(16), 1, 0, 0, 0, 0, 0).encode(),
            Start(0, 0, 0, fresh=True).encode(),
            read=False,
        )
    return a


async def the_memory_of_a_room(s, count):
    tracemalloc.start()
    try:
        await fill_a_room(s, count)
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


async def a_room_crashes(s, count):
    a = await fill_a_room(s, count)

    async def crash():
        s.network.cut()
        await trio.sleep(4)
        assert (a.statistics().links, len(a.statistics().peers)) == (0, count)

    return await calls_during(crash)


@pytest.mark.parametrize(
    "job",
    [
        plain_peers_behind_a_blocked_user,
        blocked_senders,
        flushing_senders,
        statistics_offline,
        a_room_crashes,
        the_memory_of_a_room,
    ],
)
def test_four_times_the_job_is_about_four_times_the_work(job):
    assert cost_of(job, 240) < 5 * cost_of(job, 60)
