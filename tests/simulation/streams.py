"""Stories of streams."""

from collections import defaultdict

import trio

import chatterd_trio as ct


async def write(world, stream, data):
    while data:
        size = world.rng.choice([1, 100, 5000, 200_000])
        await stream.send_all(data[:size])
        data = data[size:]
        await trio.sleep(world.rng.choice([0, 0, 0.01, 0.7]))


async def read(world, stream, into):
    while data := await stream.receive_some(world.rng.choice([900, 40_000, None])):
        into += data
        await trio.sleep(world.rng.choice([0, 0, 0, 0.01, 1]))


async def streams_both_ways(world):
    """Each byte arrives once and in order, a reset is no clean end, and nothing is left."""
    rng, got, messages = world.rng, defaultdict(list), world.messages()

    async def answer(stream):
        await read(world, stream, question := bytearray())
        await write(world, stream, question[::-1])
        if len(question) % 5 == 1:
            stream.reset()

    async def echo(stream):
        async for data in stream:
            await stream.send_all(data)

    async def call(endpoint, to):
        await trio.sleep(rng.choice([0, 0.1, 2, 9]))
        name, data = rng.choice(["answer", "echo", "nothing"]), b"".join(world.messages())
        expected = data if name == "echo" else data[::-1]
        is_reset = name == "nothing" or (name == "answer" and len(data) % 5 == 1)
        heard, errors = bytearray(), []
        try:
            async with (
                await endpoint.open_stream(name, to=to) as stream,
                trio.open_nursery() as two,
            ):
                two.start_soon(read, world, stream, heard)
                await write(world, stream, data)
                await stream.send_eof()
        except* ct.StreamError as group:
            errors += group.exceptions
        assert bool(errors) == is_reset, errors
        assert expected.startswith(heard) if is_reset else heard == expected

    async with world.listen() as hub, world.connect() as link, trio.open_nursery() as background:
        for endpoint in (hub, link):
            await background.start(endpoint.serve_streams, "answer", answer)
            await background.start(endpoint.serve_streams, "echo", echo)
            background.start_soon(world.receive, endpoint, got, [])
        await world.until(
            lambda: any(each.round_trip is not None for each in hub.statistics().peers)
        )
        background.start_soon(world.make_trouble)
        ends = [(link, None), (hub, hub.statistics().peers[0].peer)]
        async with trio.open_nursery() as callers:
            callers.start_soon(world.send, link, messages)
            for _ in range(rng.randint(1, 5)):
                callers.start_soon(call, *rng.choice(ends))
        await link.flush()
        await world.until(lambda: not (hub.statistics().streams or link.statistics().streams))
        assert hub._node.commons.free == link._node.commons.free >= 16 << 20
        background.cancel_scope.cancel()
    assert got["B"] == messages


STORIES = [streams_both_ways]
