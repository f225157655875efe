"""Compression, and metered links."""

import gzip
import random

import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.wire import frames, packing
from chatterd_trio.wire.control import Feature, Greeting, Resume, Start
from scenes import HandPeer, Meter, now, scene

_IP_AND_TCP = 52


def log_lines(count):
    rng = random.Random(1)
    line = '10.0.{}.{} - - [04/Jan/2027:10:{:02}:{:02} +0000] "GET /api/{}/{} HTTP/1.1" {} {}\n'
    things, codes = ["users", "orders", "items", "carts"], [200] * 9 + [404]
    for at in range(count):
        who, when = (rng.randrange(4), rng.randrange(255)), divmod(at // 50 % 3600, 60)
        what = rng.choice(things), rng.randrange(9999), rng.choice(codes), rng.randrange(5000)
        yield line.format(*who, *when, *what).encode()


async def metered_pair(s, listener=None, **options):
    meter = Meter(s.network)
    a, b = await s.listener(**listener or {}), await s.connector(network=meter, **options)
    await trio.sleep(0.5)
    return a, b, meter


@pytest.mark.parametrize("way", ["listener asks", "connector asks", "followed file"])
@scene
async def test_a_log_costs_about_its_gzip_size(s, way, tmp_path):
    ours = {
        "compress": way != "listener asks",
        "state": tmp_path if way == "followed file" else None,
    }
    a, b, meter = await metered_pair(s, {"compress": way == "listener asks"}, **ours)
    data = b"".join(log_lines(20_000))
    b.spool.add(data, "log") if b.spool else await b.send_lines(data)
    await b.flush()
    assert a.texts == data.decode().splitlines()
    assert meter.sent() <= 1.2 * len(gzip.compress(data, 6))


@scene
async def test_lines_that_trickle_share_their_context(s):
    _, b, meter = await metered_pair(s, compress=True)
    for line in (lines := list(log_lines(500))):
        await b.send_lines(line)
        await b.flush()
    assert meter.sent(0) < 0.75 * sum(map(len, lines))


@scene
async def test_noise_costs_under_one_percent_more(s):
    a, b, meter = await metered_pair(s, compress=True)
    await b.send(data := random.Random(1).randbytes(3 << 20))
    await b.flush()
    assert (a.events(ct.Message)[0].data == data, meter.sent() < 1.01 * len(data)) == (True, True)


@pytest.mark.parametrize("compress", [False, True])
@scene
async def test_a_stream_is_compressed_only_if_it_asks(s, compress):
    a, b, meter = await metered_pair(s, compress=True)

    async def count(stream):
        await stream.send_all(b"%d" % sum([len(data) async for data in stream]))

    await s.nursery.start(a.serve_streams, "count", count)
    stream = await b.open_stream("count", compress=compress)
    await stream.send_all(bytes(1 << 20))
    await stream.send_eof()
    assert (await stream.receive_some(), meter.sent() < 1 << 20) == (b"1048576", compress)


@pytest.mark.parametrize("payload", ["a bomb", "nonsense"])
@scene
async def test_a_peer_cannot_make_us_expand_more_than_its_credit(s, payload):
    a = await s.listener()
    greeting = Greeting(b"i" * 16, 3000, Feature.UNPACKS | Feature.WANTS_PACKED).encode()
    resume = Resume(b"s" * 16, bytes(16), 1, 0, 0, 0, 0, 4096).encode()
    bomb = packing.Packer().frame([bytes(64 << 20)], 64 << 20, after=b"")
    packed = bomb if payload == "a bomb" else [frames.frame(frames.PACKED, b"not zstd at all")]
    await s.client(wire.join("B"), greeting, resume, Start(0, 0, 0, True).encode(), *packed)
    [ending] = a.events(ct.Disconnected)
    assert ("more than its credit" if payload == "a bomb" else "unpacked") in ending.detail


@scene
async def test_a_peer_that_lacks_them_is_named_and_still_served(s):
    peers = []

    async def plain(stream):
        peers.append(peer := HandPeer(stream, s.nursery))
        await peer.send(wire.join("A"))
        peer.keep_pinging()
        await trio.sleep_forever()

    await s.server(plain)
    b = await s.connector(metered=True)
    await trio.sleep(3.5)
    assert [each.feature for each in b.events(ct.Unsupported)] == ["compress", "metered"]
    assert peers[0].times(wire.PING) == [1, 2, 3]


@pytest.mark.parametrize(
    ("options", "beat", "theirs", "ours"),
    [
        ({}, 30, 90, 90),
        ({"heartbeat": 5, "timeout": 20}, 5, 20, 20),
        ({"heartbeat": 60}, 60, 180, 180),
        ({"heartbeat": 600, "timeout": 1800}, 100, 300, 1800),
    ],
)
@scene
async def test_a_metered_pulse_holds_at_both_ends_of_that_link_alone(
    s, options, beat, theirs, ours
):
    a, b, meter = await metered_pair(s, metered=True, **options)
    await s.connector("C")
    await trio.sleep_until(1800.25)
    beats = [time for time, _ in meter.up if time]
    assert (beats, meter.down[-1][0]) == (list(range(beat, 1801, beat)), 1800)
    s.network.black_hole()
    await trio.sleep(2000)
    assert (a.times(ct.Disconnected), b.times(ct.Disconnected)) == (
        [1802.5, 1800 + theirs],
        [1800 + ours],
    )


@scene
async def test_an_idle_month_under_tls_stays_within_35_megabytes(s, tmp_path):
    ct.generate_key(tmp_path / "key")
    tls = ct.Tls.from_key(tmp_path / "key")
    _, _, meter = await metered_pair(s, {"tls": tls}, tls=tls, metered=True)
    await trio.sleep(day := 86400)
    packets = [size for time, size in meter.up + meter.down if 0 < time <= day]
    assert 30 * sum(size + 2 * _IP_AND_TCP for size in packets) < 25e6  # each is acknowledged


@pytest.mark.parametrize("has_state", [False, True])
@scene
async def test_lines_gather_for_up_to_a_second(s, has_state, tmp_path):
    a, b, _ = await metered_pair(s, metered=True, state=tmp_path if has_state else None)
    await trio.sleep_until(10)
    for _ in range(7):
        await b.send("x")
        await trio.sleep(0.35)
    assert a.times(ct.Message) == [10, 11, 11, 12, 12, 12]
    await b.flush()
    assert now() == 12.45


@pytest.mark.parametrize("has_state", [False, True])
@scene
async def test_after_a_power_cut_a_metered_heir_waits_one_plain_timeout(s, has_state, tmp_path):
    a = await s.listener(state=tmp_path / "a" if has_state else None)
    options = {"metered": True, "state": tmp_path / "b" if has_state else None}
    b = await s.connector(**options)
    await trio.sleep(5)
    s.network.connections[0].black_hole()
    await b.crash()
    await a.send("1", to="B")
    await trio.sleep_until(10)
    heir = await s.connector(**options)
    await s.settle()
    await a.send("2", to="B")
    await trio.sleep(100)
    assert (heir.texts, heir.times(ct.Message), a.times(ct.Disconnected)) == (
        ["1", "2"],
        [13.3, 13.3],
        [13.3],
    )
