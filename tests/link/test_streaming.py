"""Streams, on a memory network."""

import pytest
import trio
import trio.testing

import chatterd_trio as ct
import wire
from scenes import ADDRESS, now, scene


async def echo(stream):
    async for data in stream:
        await stream.send_all(data)


async def read_all(stream):
    return b"".join([data async for data in stream])


async def serving(s, party, name="s"):
    """Returns a function that gives the far end of the next stream."""
    accepted, arrivals = trio.open_memory_channel(10_000)

    async def hold(stream):
        accepted.send_nowait(stream)
        await trio.sleep_forever()

    await s.nursery.start(party.serve_streams, name, hold)
    return arrivals.receive


@scene
async def test_they_pass_trios_checks(s):
    a, b = await s.pair()
    accept = await serving(s, a)

    async def pair():
        return await b.open_stream("s"), await accept()

    async def clogged_pair():
        for stream in (streams := await pair()):
            await stream.send_all(bytes(stream.send_space))
        return streams

    await trio.testing.check_half_closeable_stream(pair, clogged_pair)


@scene
async def test_the_first_reply_takes_one_round_trip(s):
    s.network.delay = 0.025
    a, b = await s.pair()
    await s.nursery.start(a.serve_streams, "echo", echo)
    await trio.sleep(0.5)
    stream = await b.open_stream("echo")
    await stream.send_all(b"hi")
    assert (await stream.receive_some(), now()) == (b"hi", 0.55)


@scene
async def test_a_cut_at_any_byte_changes_nothing(s):
    a, b = await s.listener(), await s.connector(fast_redial=True)
    await s.nursery.start(a.serve_streams, "echo", echo)
    for size in range(300, 900):
        s.network.cut()
        s.network.cut_next_after(size)
        async with await b.open_stream("echo") as stream:
            await stream.send_all(data := b"%d" % size * 20)
            await stream.send_eof()
            assert await read_all(stream) == data
    await trio.sleep(5)
    assert (a.statistics().streams, b.statistics().streams) == (0, 0)


@scene
async def test_an_outage_with_both_windows_full_is_no_deadlock(s):
    a, b = await s.pair()
    await s.nursery.start(a.serve_streams, "echo", echo)
    stream, data = await b.open_stream("echo"), bytes(range(256)) * 160_000

    async def write():
        await stream.send_all(data)
        await stream.send_eof()

    s.nursery.start_soon(write)
    first = await stream.receive_some()
    s.network.black_hole()
    await trio.sleep(600)
    s.network.heal()
    assert first + await read_all(stream) == data


@scene
async def test_streams_that_nobody_reads_hold_little_and_stop_nothing(s):
    a, b = await s.pair()
    await serving(s, a)
    await s.nursery.start(a.serve_streams, "echo", echo)
    for _ in range(100):
        s.nursery.start_soon((await b.open_stream("s")).send_all, bytes(1_000_000))
    await s.settle()
    await b.send("message")
    await (stream := await b.open_stream("echo")).send_all(b"hi")
    assert (await stream.receive_some(), a.texts, now()) == (b"hi", ["message"], 0)
    assert b.statistics().stream_bytes_sent == 100 * 65536 + 2


@scene
async def test_an_echo_stays_prompt_beside_a_bulk_stream_on_a_slow_path(s):
    s.network.rate = 1_000_000
    a, b = await s.pair()
    await s.nursery.start(a.serve_streams, "sink", read_all)
    await s.nursery.start(a.serve_streams, "echo", echo)
    s.nursery.start_soon((await b.open_stream("sink")).send_all, bytes(10_000_000))
    await trio.sleep(5)
    await (stream := await b.open_stream("echo")).send_all(b"hi")
    await stream.receive_some()
    assert (now() < 5.25, a.statistics().stream_bytes_received > 4_900_000) == (True, True)


@scene
async def test_an_idle_stream_gives_back_the_memory_that_all_share(s):
    a, b = await s.pair()
    free = a._node.commons.free
    await s.nursery.start(a.serve_streams, "sink", read_all)
    await (await b.open_stream("sink")).send_all(bytes(20_000_000))
    await s.settle()
    assert a._node.commons.free < free - 1_000_000
    await trio.sleep(2.5)
    assert a._node.commons.free == free


@scene
async def test_what_was_said_before_a_reset_is_read_and_then_its_reason(s):
    a, b = await s.pair()
    accept = await serving(s, a)
    near = await b.open_stream("s")
    await (far := await accept()).send_all(b"sorry")
    far.reset("too busy")
    assert await near.receive_some() == b"sorry"
    with pytest.raises(ct.StreamError, match="too busy"):
        await near.receive_some()


@pytest.mark.parametrize("ending", ["unknown", "raises", "cancelled"])
@scene
async def test_a_service_that_fails_is_never_a_clean_eof(s, ending):
    a, b = await s.pair()

    async def handler(stream):
        await trio.sleep(1 if ending == "raises" else 100)
        raise ct.StreamError("of another stream")

    async def serve():
        with trio.move_on_after(2):
            await a.serve_streams("other" if ending == "unknown" else "s", handler)

    s.nursery.start_soon(serve)
    await s.settle()
    with pytest.raises(ct.StreamError):
        await (await b.open_stream("s")).receive_some()
    assert now() == {"unknown": 0, "raises": 1, "cancelled": 2}[ending]


@pytest.mark.parametrize("restarts", ["listener", "connector"])
@scene
async def test_a_restart_resets_its_streams_and_new_ones_work_at_once(s, restarts):
    a, b = await s.listener(), await s.connector(fast_redial=True)
    stays, goes, to = (b, a, None) if restarts == "listener" else (a, b, "B")
    await serving(s, goes, "echo")
    old = await stays.open_stream("echo", to=to)
    await s.settle()
    await goes.crash()
    await s.nursery.start((await getattr(s, restarts)()).serve_streams, "echo", echo)
    with pytest.raises(ct.StreamError, match="restarted"):
        await old.receive_some()
    await (new := await stays.open_stream("echo", to=to)).send_all(b"hi")
    assert (await new.receive_some(), now() < 0.21) == (b"hi", True)


@scene
async def test_an_absence_beyond_keep_absent_resets_both_ends(s):
    a, b = await s.pair(keep_absent=100)
    accept = await serving(s, a)
    ends = await b.open_stream("s"), await accept()
    s.network.black_hole()
    for stream in ends:
        with pytest.raises(ct.StreamError, match="away for too long"):
            await stream.receive_some()
        assert now() == 103


@scene
async def test_guests_share_a_name_and_take_no_messages(s):
    a = await s.listener(relay=True)
    await s.nursery.start(a.serve_streams, "echo", echo)
    first = await s.connector(guest=True)
    stream = await first.open_stream("echo")
    await a.send("for a real peer")
    s.network.cut()
    await (second := await s.connector(guest=True)).open_stream("echo")
    await stream.send_all(b"hi")
    assert await stream.receive_some() == b"hi"
    b = await s.connector()
    await a.flush()
    assert (first.texts, second.texts, b.texts) == ([], [], ["for a real peer"])
    assert [each.names for each in b.events(ct.Presence)] == [()]


@scene
async def test_past_the_limit_a_stream_is_refused_at_once(s):
    a, b = await s.pair()
    c = await s.connector("C")
    await serving(s, a)
    for _ in range(ct.MAX_STREAMS):
        await b.open_stream("s")
    with pytest.raises(ct.StreamError, match="limit"):
        await b.open_stream("s")
    await s.settle()
    with pytest.raises(ct.StreamError, match="limit"):
        await (await c.open_stream("s")).receive_some()
    assert now() == 0


@scene
async def test_a_plain_peer_carries_no_streams_and_says_so(s):
    a = await s.listener()
    (await s.client(wire.join("P"))).keep_pinging()
    with pytest.raises(ct.StreamError, match="plain"):
        await a.open_stream("s", to="P")


@scene
async def test_leaving_the_block_delivers_a_stream_that_was_closed(s):
    s.network.rate = 100_000
    accept = await serving(s, await s.listener())
    got = []

    async def read():
        got.append(await read_all(await accept()))

    s.nursery.start_soon(read)
    async with (
        ct.connect(f"A@{ADDRESS}", name="B", network=s.network) as link,
        await link.open_stream("s") as stream,
    ):
        await stream.send_all(bytes(500_000))
    assert got == [bytes(500_000)]


@scene
async def test_a_reset_that_is_lost_in_a_cut_is_not_taken_for_a_delivery(s):
    a, b = await s.pair()
    accept = await serving(s, a)
    near = await b.open_stream("s")
    await (far := await accept()).send_eof()
    assert await near.receive_some() == b""
    s.network.connections[0].black_hole()
    await near.send_all(b"lost")
    await near.send_eof()
    far.reset()
    with pytest.raises(ct.StreamError, match="while the link was down"):
        await near.wait_delivered()


@scene
async def test_leaving_raises_for_a_closed_stream_that_nobody_takes(s):
    await serving(s, await s.listener())
    with pytest.raises(ct.StreamError, match="27232 bytes"):
        async with (
            ct.connect(f"A@{ADDRESS}", name="B", network=s.network) as link,
            await link.open_stream("s") as stream,
        ):
            await stream.send_all(bytes(60_000))


@scene
async def test_ends_with_unlike_buffers_do_not_wait_for_heartbeats(s):
    a, b = await s.listener(), await s.connector(buffer_bytes=100_000)
    await s.nursery.start(a.serve_streams, "sink", read_all)
    await (stream := await b.open_stream("sink")).send_all(bytes(50_000_000))
    await stream.send_eof()
    await stream.wait_delivered()
    assert now() == 0


@scene
async def test_several_writes_that_are_lost_in_a_cut_come_again_in_order(s):
    a, b = await s.pair()
    accept = await serving(s, a)
    near = await b.open_stream("s")
    far = await accept()
    s.network.connections[0].black_hole()
    for piece in (b"one", b"two", b"three"):
        await near.send_all(piece)
        await s.settle()
    await near.send_eof()
    assert await read_all(far) == b"onetwothree"
