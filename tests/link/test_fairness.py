"""No peer waits behind another's slowness or bulk."""

import pytest
import trio

import chatterd_trio as ct
import wire
from scenes import now, scene

CHUNK = (b"x" * 63 + b"\n") * 4096


async def pour(party):
    while True:
        await party.send_lines(CHUNK)


async def drain(hub, arrivals, rate=float("inf")):
    """Note each sender's batches with their times, and take as long as stdout would."""
    while True:
        for event in await hub.receive_batch():
            if isinstance(event, ct.Batch):
                await trio.sleep(len(event.raw) / rate)
                arrivals.setdefault(event.sender, []).append((now(), len(event.raw)))


class Throttled:
    """The network of one connector, whose connections are slow."""

    def __init__(self, network, rate):
        self._network, self._rate = network, rate

    async def dial(self, address):
        stream = await self._network.dial(address)
        self._network.connections[-1].rate = self._rate
        return stream


@scene
async def test_a_quick_shipper_does_not_wait_for_two_hundred_slow_ones(s):
    s.network.buffer_bytes = 16_000
    a, arrivals = await s.listener(read=False), {}
    s.nursery.start_soon(drain, a, arrivals)
    for number in range(200):
        options = {"buffer_bytes": 500_000, "network": Throttled(s.network, 20_000)}
        s.nursery.start_soon(pour, await s.connector(str(number), **options))
        await s.settle()
    await trio.sleep(1.5)
    quick = await s.connector("Q")
    for size in (5000, 1 << 20, 12 << 20):
        await quick.send(bytes(size))
        await quick.flush()
    assert (now(), len(arrivals)) == (1.5, 201)


@scene
async def test_slow_senders_of_long_messages_hold_up_no_short_one(s):
    a = await s.listener()
    for number in range(5):
        slow = await s.connector(str(number), network=Throttled(s.network, 20_000))
        await slow.send(bytes(ct.MAX_MESSAGE))
    await trio.sleep(60)
    quick = await s.connector("Q")
    for _ in range(40):
        await quick.send_lines(CHUNK[:100_000])
    await quick.send(bytes(12 << 20))
    await quick.flush()
    assert (now(), a.statistics().timeouts) == (60, 0)


@pytest.mark.parametrize("relay", [False, True])
@pytest.mark.parametrize("hoses", [1, 4])
@scene
async def test_one_line_passes_firehoses_within_a_second(s, relay, hoses):
    a, arrivals = await s.listener(read=False, relay=relay), {}
    s.nursery.start_soon(drain, a, arrivals, 2e6)
    quick, *others = [await s.connector(name, read=False) for name in ["Q", *"0123"[:hoses]]]
    for party in (quick, *others):
        s.nursery.start_soon(drain, party, {})
    for party in others:
        s.nursery.start_soon(pour, party)
    for _ in range(6):
        await trio.sleep(1.37)
        sent_at = now()
        await quick.send("one line")
        await quick.flush()
        assert now() - sent_at < 1
    shares = [sum(size for _, size in arrivals[str(number)]) for number in range(hoses)]
    assert min(shares) > max(shares) / 2


@scene
async def test_short_lines_count_for_more_than_their_bytes(s):
    a = await s.listener(read=False)
    for name in "0123":
        await (await s.connector(name)).send_lines(b"y\n" * 500_000)
    await s.settle()
    batches = [event for event in await a.receive_batch() if isinstance(event, ct.Batch)]
    assert 0 < sum(map(len, batches)) < 40_000


@scene
async def test_light_traffic_keeps_the_order_of_its_arrival(s):
    a = await s.listener(read=False)
    senders = [await s.connector(name) for name in "BCD"]
    for number in range(30):
        await senders[number * 7 % 11 % 3].send(str(number))
        await s.settle()
    a.read_on()
    await s.settle()
    assert a.texts == list(map(str, range(30)))


@scene
async def test_a_restarted_senders_lines_do_not_overtake_its_earlier_ones(s):
    a, b = await s.listener(read=False), await s.connector()
    await b.send_lines(CHUNK * 4)
    await s.settle()
    await b.crash()
    await (await s.connector()).send("later")
    await s.settle()
    a.read_on()
    await s.settle()
    assert a.texts[-1] == "later"


@scene
async def test_one_cut_during_a_broadcast_costs_a_peer_nothing(s):
    a, got = await s.listener(), {"B": {}, "C": {}}
    for name in got:
        s.nursery.start_soon(drain, await s.connector(name, read=False), got[name])
        await s.settle()
    for step in range(160):
        if step == 16:
            s.network.connections[0].cut()
        await a.send_lines(CHUNK)
        await trio.sleep(1 / 16)
    await a.flush()
    assert [sum(size for _, size in each["A"]) for each in got.values()] == [160 * len(CHUNK)] * 2


@pytest.mark.parametrize(
    ("options", "windows"), [({}, (20, 70)), ({"buffer_bytes": 8 << 20}, (6, 9))]
)
@pytest.mark.parametrize("direction", ["up", "down"])
@scene
async def test_the_window_grows_with_a_long_path_unless_it_is_set(s, options, windows, direction):
    s.network.delay, s.network.buffer_bytes = 0.025, 1 << 30
    a, b = await s.listener(read=False, **options), await s.connector(read=False, **options)
    (sender, receiver), arrivals = ((b, a) if direction == "up" else (a, b)), {}
    s.nursery.start_soon(drain, receiver, arrivals)
    s.nursery.start_soon(pour, sender)
    await trio.sleep(0.61)
    last_round_trip = sum(size for at, size in arrivals[sender.name] if at > 0.56)
    assert windows[0] < last_round_trip / 2**20 < windows[1]


@scene
async def test_the_window_does_not_grow_behind_a_receiver_that_takes_nothing(s):
    s.network.delay, s.network.buffer_bytes = 0.025, 1 << 30
    await s.listener(read=False)
    s.nursery.start_soon(pour, b := await s.connector())
    await trio.sleep(10)
    assert b.statistics().bytes_sent < 9 << 20


@scene
async def test_a_room_that_closes_passes_on_what_it_has_taken_from_a_plain_peer(s):
    a = await s.listener(relay=True, buffer_bytes=10_000)
    await s.connector("S", read=False)
    await s.settle()
    await a.send(bytes(20_000))
    await s.client(wire.join("P"), wire.msg("cannot be sent again"))
    assert a.texts == []
    await a.abandon()
    await s.settle()
    assert a.texts == ["cannot be sent again"]
