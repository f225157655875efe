"""Stories of a room on several listeners, which are killed, paused and cut off from JetStream."""

import contextlib
import functools
from collections import defaultdict
from unittest import mock

import trio

import chatterd_trio as ct
from memory_broker import MemoryJetStream

from .host import Host

ADDRESSES = [f"127.0.0.1:{port}" for port in (9000, 9001, 9002)]


async def trouble_jetstream(rng, jetstream):
    for _ in range(rng.randrange(10)):
        await trio.sleep(rng.choice([0, 0.002, 0.11, 0.8, 4]))
        way = jetstream.ways[rng.choice(ADDRESSES)]
        fault = rng.choice(["cut", "away", "slow", "lose"])
        way.loses_answers += fault == "lose"
        if fault in ("cut", "away"):
            way.cut(stays_away=fault == "away")
        before, way.delay = way.delay, 6 if fault == "slow" else way.delay
        await trio.sleep(rng.choice([0.01, 1, 8]))
        way.delay, way.is_away = before, False


async def members_move(world):
    """Each hears all the others once and in one order, and a latecomer's history joins up."""
    rng, jetstream = world.rng, MemoryJetStream()
    jetstream.max_bytes = rng.choice([1024, 20_000, 1 << 20])
    for address in ADDRESSES:
        jetstream.ways[address].delay = rng.choice([0, 0.001, 0.03])
    said = {name: world.messages() for name in "BCD"}
    heard, notices = defaultdict(list), []

    async def listen(address):
        with contextlib.suppress(ct.NatsError):  # JetStream was away for its whole start
            async with world.listen(address, relay=True, nats=address) as hub:
                try:
                    await world.receive(hub, defaultdict(list), [])
                finally:  # or it would store its members' last places
                    jetstream.ways[address].cut()
        await listen(address)

    async def join(name, **options):
        addresses = ",".join(rng.sample(ADDRESSES, rng.choice([1, 3, 3])))
        link = await stack.enter_async_context(world.connect(name, addresses, **options))
        background.start_soon(world.receive, link, defaultdict(list), notices, heard[name])
        return link

    with mock.patch("chatterd_trio.api.joining.open_broker", jetstream.open):
        async with contextlib.AsyncExitStack() as outer:
            background = await outer.enter_async_context(trio.open_nursery())
            stack = await outer.enter_async_context(contextlib.AsyncExitStack())
            for address in ADDRESSES:
                lives = [(float("inf"), rng.choice([0.003, 0.12, 0.9, 6])) for _ in range(3)]
                deaths = [(float("inf"), 2 + rng.random() * 5), *lives][: rng.randrange(5)]
                background.start_soon(Host(rng).run, functools.partial(listen, address), deaths)
            links = {name: await join(name) for name in said}
            await trio.sleep(1.9)
            background.start_soon(world.make_trouble)
            background.start_soon(trouble_jetstream, rng, jetstream)
            for name, link in links.items():
                background.start_soon(world.send, link, said[name])
            await trio.sleep(rng.choice([0.1, 2, 9]))
            links["late"] = await join("late", history=1000)
            total = sum(map(len, said.values()))
            await world.until(lambda: all(len(heard[each] + said[each]) >= total for each in said))
            await links["B"].send("last")
            said["B"].append(b"last")
            with trio.move_on_after(30):  # the latecomer may have joined too late for it
                await world.until(lambda: heard["late"][-1:] == [("B", b"last")])
            await world.until(lambda: all(heard[each][-1] == ("B", b"last") for each in "CD"))
            for link in links.values():
                await link.abandon()
            background.cancel_scope.cancel()
    for name in said:
        by_sender = {
            each: [m for s, m in heard[name] if s == each] for each in said if each != name
        }
        assert by_sender == {each: said[each] for each in by_sender}, name
        order = [each for each in heard[name] if each in heard["late"]]
        assert order == [each for each in heard["late"] if each[0] != name], name
    for name in said:
        late = [message for sender, message in heard["late"] if sender == name]
        assert late == said[name][len(said[name]) - len(late) :]
    assert not any(isinstance(each, ct.Gap | ct.RoomRestarted) for each in notices), notices


STORIES = [members_move]
