"""Stories of messages that are kept in memory."""

import contextlib
from collections import defaultdict

import trio

import chatterd_trio as ct
import wire

from .world import ADDRESS


async def both_ways(world):
    """While both live, every message arrives once and in order, and the end of input last."""
    up, down = world.messages(), world.messages()
    got, notices = defaultdict(list), []
    async with world.listen() as hub, world.connect() as link, trio.open_nursery() as background:
        background.start_soon(world.make_trouble)
        background.start_soon(world.receive, hub, got, notices)
        background.start_soon(world.receive, link, got, notices)
        async with trio.open_nursery() as senders:
            senders.start_soon(world.send, link, up)
            senders.start_soon(world.send, hub, down)
        await link.finish()
        await hub.flush()
        await world.until(lambda: any(isinstance(notice, ct.Finished) for notice in notices))
        background.cancel_scope.cancel()
    assert got == {"B": up, "A": down}
    assert not any(isinstance(n, ct.Gap | ct.Resending | ct.Dropped) for n in notices), notices


async def receiver_restarts(world):
    """Nothing is skipped, and no more is repeated than the sender says may be."""
    messages = world.messages()
    to_listener = world.rng.random() < 0.5
    open_sender, open_receiver = (world.connect, world.listen)[:: 1 if to_listener else -1]
    lives, notices = [], []

    async def live_and_die():
        for lifetime in [*world.rng.choices([0.003, 0.12, 0.9, 6], k=3), float("inf")]:
            lives.append(defaultdict(list))
            with trio.move_on_after(lifetime):
                async with open_receiver() as receiver:
                    await world.receive(receiver, lives[-1], [])

    async with open_sender() as sender, trio.open_nursery() as background:
        background.start_soon(world.make_trouble)
        background.start_soon(live_and_die)
        background.start_soon(world.receive, sender, {}, notices)
        await world.send(sender, messages)
        await sender.flush()
        await trio.sleep(30)  # for the last notices
        background.cancel_scope.cancel()
        await sender.abandon()
    repeated = check_lives([life[sender.name] for life in lives], messages)
    assert repeated <= sum(notice.count for notice in notices if isinstance(notice, ct.Resending))


def check_lives(runs, messages):
    """Together the runs hold all the messages, each in order. Returns how many were repeats."""
    reached = repeated = 0
    for run in filter(None, runs):
        first = messages.index(run[0])
        assert first <= reached
        assert run == messages[first : first + len(run)]
        repeated += min(reached - first, len(run))
        reached = max(reached, first + len(run))
    assert reached == len(messages)
    return repeated


async def a_transfer(world):
    """A receiver with `once` closes by itself, with all of it and the end behind."""
    messages, got, notices = world.messages(), defaultdict(list), []
    open_sender, open_receiver = (world.connect, world.listen)[:: world.rng.choice([1, -1])]
    async with open_receiver(once=True) as receiver, trio.open_nursery() as background:
        background.start_soon(world.make_trouble)

        async def send():
            async with open_sender(will_finish=True) as sender:
                await world.send(sender, messages)
                with trio.move_on_after(1000):  # the very last confirmation can be lost for good
                    await sender.finish()
                await sender.abandon()

        background.start_soon(send)
        await world.receive(receiver, got, notices)
        background.cancel_scope.cancel()
    assert list(got.values()) == [messages]
    assert sum(isinstance(notice, ct.Finished) for notice in notices) == 1


async def one_of_several_restarts(world):
    """Its lives get all that was for all or for it, and a bystander gets its own exactly."""
    said = [(world.rng.choice([None, "B", "C"]), message) for message in world.messages()]
    lives, got, notices = [], defaultdict(list), []
    has_linked = trio.Event()

    async def live_and_die():
        for lifetime in [*world.rng.choices([0.003, 0.12, 0.9, 6], k=3), float("inf")]:
            lives.append(defaultdict(list))
            with trio.CancelScope() as life:
                async with world.connect("B") as link, trio.open_nursery() as nursery:
                    nursery.start_soon(world.receive, link, lives[-1], notices)
                    await has_linked.wait()
                    await trio.sleep(lifetime)
                    if world.rng.random() < 0.5:
                        await link.abandon()
                    life.cancel()

    async with (
        world.listen(stall=1000, keep_absent=10_000) as hub,
        world.connect("C") as bystander,
        trio.open_nursery() as background,
    ):
        background.start_soon(live_and_die)
        background.start_soon(world.receive, hub, {}, notices)
        background.start_soon(world.receive, bystander, got, notices)
        await world.until(
            lambda: sum(each.round_trip is not None for each in hub.statistics().peers) == 2
        )
        peers = {each.peer.name: each.peer for each in hub.statistics().peers}
        has_linked.set()
        background.start_soon(world.make_trouble)
        for to, message in said:
            await world.send(hub, [message], to and peers[to])
        await trio.sleep(300)
        background.cancel_scope.cancel()
        for endpoint in (hub, bystander):
            await endpoint.abandon()
    assert got["A"] == [message for to, message in said if to != "B"]
    owed = [message for to, message in said if to != "C"]
    heard = {message for life in lives for message in life["A"]}
    # A stopped peer holds nobody up, so in a small buffer it may miss some, and is told.
    assert len(set(owed) - heard) <= sum(n.count for n in notices if isinstance(n, ct.Skipped))
    assert heard <= set(owed)
    assert all(len(set(life["A"])) == len(life["A"]) for life in lives)


async def a_plain_member(world):
    """Without cuts, a v3 program in a room hears and is heard, in order."""
    ours, theirs = ([each[:50_000] for each in world.messages()] for _ in range(2))
    got, heard = defaultdict(list), []
    async with (
        world.listen(relay=True, stall=1000) as hub,
        world.connect() as link,
        trio.open_nursery() as background,
    ):
        stream = await world.network.dial(ADDRESS)
        await stream.send_all(wire.join("P") + wire.ping())

        async def speak():
            await trio.sleep(1)
            for message in theirs:
                await stream.send_all(wire.msg(message))
            while True:
                await trio.sleep(1)
                await stream.send_all(wire.ping())

        async def hear():
            buffer = bytearray()
            async for data in stream:
                buffer += data
                heard.extend(text for kind, text in wire.pop_frames(buffer) if kind == wire.MSG)

        for task in (speak, hear):
            background.start_soon(task)
        background.start_soon(world.receive, hub, defaultdict(list), [])
        background.start_soon(world.receive, link, got, [])
        await trio.sleep(1)
        await world.send(link, ours)
        await link.flush()
        await world.until(lambda: len(heard) >= len(ours) and len(got["P"]) >= len(theirs))
        background.cancel_scope.cancel()
    assert (heard, got["P"]) == ([b"B: " + message for message in ours], theirs)


async def room(world):
    """Each member hears each other in order and once, but for gaps whose size it is told."""
    said = {name: world.messages() for name in "ABCD"}
    got = {name: defaultdict(list) for name in said}
    notices = {name: [] for name in said}
    async with contextlib.AsyncExitStack() as stack:
        members = {"A": await stack.enter_async_context(world.listen(relay=True))}
        for name in "BCD":
            members[name] = await stack.enter_async_context(world.connect(name))
        await trio.sleep(1)
        async with trio.open_nursery() as background:
            background.start_soon(world.make_trouble)
            for name, member in members.items():
                background.start_soon(world.receive, member, got[name], notices[name])
            async with trio.open_nursery() as senders:
                for name, member in members.items():
                    senders.start_soon(world.send, member, said[name])

            def accounted_for(name):
                gaps = sum(n.count for n in notices[name] if isinstance(n, ct.Gap))
                return sum(map(len, got[name].values())) + gaps + len(said[name])

            total = sum(map(len, said.values()))
            await world.until(lambda: min(map(accounted_for, said)) >= total)
            await trio.sleep(4)
            background.cancel_scope.cancel()
        for member in members.values():
            await member.abandon()
    for name in said:
        assert accounted_for(name) == total
        assert name not in got[name]
        for speaker, heard in got[name].items():
            assert heard == [message for message in said[speaker] if message in heard]
    assert all(got["A"][name] == said[name] for name in "BCD")


STORIES = [both_ways, receiver_restarts, a_transfer, one_of_several_restarts, a_plain_member, room]
