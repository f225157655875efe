"""Stories of requests, handlers, and work that is taken back."""

from collections import Counter, defaultdict

import trio

import chatterd_trio as ct


async def requests_both_ways(world):
    """Each runs once and gets its own answer, and a cancelled one leaves no handler running."""
    rng, runs, running = world.rng, Counter(), set()

    async def handler(message):
        runs[message.data] += 1
        running.add(message.data)
        try:
            await trio.sleep(float("inf") if b"hang" in message.data else rng.choice([0, 0.01, 2]))
        finally:
            running.remove(message.data)
        if b"fail" in message.data:
            raise KeyError("no")
        return message.data[::-1]

    async def call(endpoint, to, data):
        await trio.sleep(rng.choice([0, 0, 0.1, 2, 9]))
        if b"hang" in data:
            with trio.move_on_after(rng.choice([0.001, 0.2, 5])):
                await endpoint.request(data, to)
            return
        try:
            answer = await endpoint.request(data, to)
        except ct.RequestError as error:
            answer = str(error)
        assert answer.endswith("KeyError: 'no'") if b"fail" in data else answer == data[::-1]
        assert runs[data] == 1

    async with world.listen() as hub, world.connect() as link, trio.open_nursery() as background:
        for endpoint in (hub, link):
            await background.start(endpoint.serve, handler, rng.choice([1, 3, 100]))
        background.start_soon(world.make_trouble)
        async with trio.open_nursery() as callers:
            for data in world.messages():
                kind = rng.choice([b"", b"", b"", b"hang", b"fail"])
                callers.start_soon(call, *rng.choice([(link, None), (hub, "B")]), kind + data)
        assert (await link.request("ab"), await hub.request("cd", "B")) == (b"ba", b"dc")
        await world.until(lambda: hub._node.commons.free == link._node.commons.free >= 16 << 20)
        assert not running
        assert set(runs.values()) == {1}
        background.cancel_scope.cancel()


async def serving_is_interrupted(world):
    """However often `serve` is cancelled, each message's handler returns just once."""
    rng, done, messages = world.rng, [], world.messages()

    async def handler(message):
        await trio.sleep(rng.choice([0, 0, 0.01, 0.3]))
        done.append(message.data)

    async def serve(hub, concurrency):
        while True:
            with trio.move_on_after(rng.choice([0.005, 0.2, 4])):
                await hub.serve(handler, concurrency)
            with trio.move_on_after(rng.choice([0, 0.1])):
                for event in await hub.receive_batch():
                    done.extend(event.messages if isinstance(event, ct.Batch) else ())

    async with world.listen() as hub, world.connect() as link, trio.open_nursery() as background:
        background.start_soon(serve, hub, concurrency := rng.choice([1, 4]))
        background.start_soon(world.make_trouble)
        await world.send(link, messages)
        await link.flush()
        assert done == messages if concurrency == 1 else sorted(done) == sorted(messages)
        background.cancel_scope.cancel()


async def work_is_taken_back(world):
    """A job is heard or taken back. Broadcasts all arrive, once and in order, with no gap."""
    rng, got, notices, taken = world.rng, defaultdict(list), [], []
    jobs, news = [b"job" + each for each in world.messages()], world.messages()

    async def take_back(hub):
        for _ in range(rng.randrange(6)):
            await trio.sleep(rng.choice([0, 0.001, 0.06, 0.7, 3]))
            taken.extend(hub.take_back("B"))

    async with world.listen() as hub, world.connect() as link, trio.open_nursery() as background:
        background.start_soon(world.receive, link, got, notices)
        background.start_soon(world.make_trouble)
        async with trio.open_nursery() as senders:
            senders.start_soon(world.send, hub, jobs, "B")
            senders.start_soon(world.send, hub, news)
            senders.start_soon(take_back, hub)
        await hub.flush()
        background.cancel_scope.cancel()
    heard = [each for each in got["A"] if each.startswith(b"job")]
    assert [each for each in got["A"] if not each.startswith(b"job")] == news
    assert heard == [each for each in jobs if each in heard]
    assert (set(heard + taken), len(set(taken))) == (set(jobs), len(taken))
    assert not any(isinstance(each, ct.Gap) for each in notices)


STORIES = [requests_both_ways, serving_is_interrupted, work_is_taken_back]
