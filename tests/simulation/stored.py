"""Stories of endpoints with state directories, whose processes are killed."""

import contextlib
import functools
from collections import defaultdict

import trio

import chatterd_trio as ct
from chatterd_trio.files import open_writer

from .host import Host, disks


async def ship(world, open_endpoint, lines, is_done):
    """Add `lines`, a list of (source, line), from its bookmark on."""
    async with open_endpoint() as endpoint, trio.open_nursery() as nursery:
        nursery.start_soon(world.receive, endpoint, defaultdict(list), [])
        spool = endpoint.spool
        for number in range(spool.bookmarks("test").get("next", 0), len(lines)):
            source, line = lines[number]
            await spool.wait_for_space([source])
            spool.add(line, source)
            spool.bookmark("test", "next", number + 1)
            await trio.sleep(world.rng.choice([0, 0, 0.01, 0.7]))
        await endpoint.flush()
        is_done[endpoint.name] = True
        await trio.sleep_forever()


async def collect(open_endpoint, template):
    async with (
        open_endpoint(confirm="manual", exactly_once=True) as endpoint,
        open_writer(template, spool=endpoint.spool) as writer,
    ):
        while True:
            for event in await endpoint.receive_batch():
                assert not isinstance(event, ct.Gap | ct.Midstream | ct.StateReused), event
                if isinstance(event, ct.Batch):
                    writer.write(event)


def some_lines(world, name):
    texts = [b"".join(text.splitlines()) for text in world.messages()]
    sources = [None, "x", "y"]
    return [(world.rng.choice(sources), b"%s%s\n" % (name.encode(), text)) for text in texts]


async def shipping(world, *, to_listener=None, deaths=None):
    """Whatever is killed, each line is in its file once and in order."""
    rng, is_done = world.rng, {}
    to_listener = rng.random() < 0.7 if to_listener is None else to_listener
    names = rng.choice(["B", "BC"]) if to_listener else "A"
    lines = {name: some_lines(world, name) for name in names}
    hosts = {name: Host(rng) for name in "ABC"}
    with disks() as folder:

        def opener(name):
            options = {"state": folder / name, "spool_bytes": rng.choice([2000, 1 << 30])}
            role = world.listen if name == "A" else functools.partial(world.connect, name)
            return functools.partial(role, **options)

        def start(name, *process):
            host = hosts[name]
            its_deaths = host.some_deaths() if deaths is None else deaths.get(name, [])
            background.start_soon(host.run, functools.partial(*process), its_deaths)

        async with trio.open_nursery() as background:
            if deaths is None:
                background.start_soon(world.make_trouble)
            receiver = "A" if to_listener else "B"
            start(receiver, collect, opener(receiver), folder / "out" / "{source}")
            for name in names:
                start(name, ship, world, opener(name), lines[name], is_done)
            await world.until(lambda: len(is_done) == len(names))
            await trio.sleep(150)  # for the deaths to come, and the repeats that they might cause
            background.cancel_scope.cancel()
        for source in (None, "x", "y"):
            path = folder / "out" / (source or "stdin")
            written = path.read_bytes().splitlines(keepends=True) if path.exists() else []
            said = {name: [line for of, line in lines[name] if of == source] for name in names}
            assert len(written) == sum(map(len, said.values())), (source, written, said)
            assert {name: [w for w in written if w[:1] == name.encode()] for name in names} == said
    return hosts


async def a_listener_is_killed(world):
    """Its peers get what it had synced for them, and in a room each other's, once and in order."""
    rng, is_room = world.rng, world.rng.random() < 0.5
    said = [(rng.choice([None, "B", "C"]), message) for message in world.messages()]
    chat = {name: world.messages() if is_room else [] for name in "BC"}
    got, notices, has_met = {name: defaultdict(list) for name in "BC"}, [], trio.Event()

    async def process(folder):
        async with world.listen(state=folder, relay=is_room) as hub, trio.open_nursery() as nursery:
            nursery.start_soon(world.receive, hub, defaultdict(list), [])

            def peers():
                """By name. One that has only joined may be a connection that is already cut."""
                each = hub.statistics().peers
                return {one.peer.name: one for one in each if one.peer._features or not one.linked}

            if not hub.spool.bookmarks("test"):
                await world.until(
                    lambda: sum(each.round_trip is not None for each in peers().values()) == 2
                )
                hub.spool.bookmark("test", "next", 0)
                await hub.sync()
            has_met.set()
            for number in range(hub.spool.bookmarks("test")["next"], len(said)):
                to, message = said[number]
                await hub.spool.wait_for_space()
                hub.send_nowait(message, to=to and peers()[to].peer)
                hub.spool.bookmark("test", "next", number + 1)
                await trio.sleep(rng.choice([0, 0, 0.01, 0.7]))

    def owed(name):
        other = "BC".replace(name, "")
        expected = {"A": [text for to, text in said if to != other], other: chat[other]}
        return {speaker: texts for speaker, texts in expected.items() if texts}

    with disks() as folder:
        async with contextlib.AsyncExitStack() as stack:
            links = {name: await stack.enter_async_context(world.connect(name)) for name in "BC"}
            background = await stack.enter_async_context(trio.open_nursery())
            host = Host(rng)
            background.start_soon(host.run, functools.partial(process, folder), host.some_deaths())
            for name, link in links.items():
                background.start_soon(world.receive, link, got[name], notices)
            await has_met.wait()
            background.start_soon(world.make_trouble)
            for name, link in links.items():
                background.start_soon(world.send, link, chat[name])
            await trio.sleep(400)
            for link in links.values():
                await link.abandon()
            background.cancel_scope.cancel()
    assert got == {name: owed(name) for name in "BC"}, (got, said, chat)
    assert not any(isinstance(each, ct.Gap | ct.RoomRestarted) for each in notices), notices


STORIES = [shipping, a_listener_is_killed]
