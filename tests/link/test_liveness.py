import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.runtime import accept
from chatterd_trio.testing import FakeClocks
from scenes import HandPeer, now, scene


@scene
async def test_join_goes_first_without_waiting_and_pings_start_one_period_in(s):
    await s.listener()
    await trio.sleep(0.25)
    peer = await s.client()
    assert peer.frames[0] == (0.25, wire.JOIN, b"A")
    await peer.send(wire.join("B"))
    peer.keep_pinging()
    await trio.sleep(3.5)
    assert peer.times(wire.PING) == [1.25, 2.25, 3.25]
    assert peer.payloads(wire.PING) == [b""] * 3


@pytest.mark.parametrize(
    "traffic", [wire.ping(), wire.frame(4, b"hi"), wire.frame(0x51, b"?"), wire.frame(0xFF), b"C"]
)
@scene
async def test_any_traffic_moves_the_deadline(s, traffic):
    a = await s.listener()
    peer = await s.client(wire.join("B"))
    await trio.sleep(2)
    await peer.send(traffic)
    await trio.sleep(10)
    assert (a.times(ct.Linked), a.times(ct.Disconnected), a.texts) == ([0], [5], [])
    assert a.events(ct.Disconnected)[0].reason == ct.Reason.TIMED_OUT


@pytest.mark.parametrize("how", ["close", "reset", "silence"])
@scene
async def test_only_the_deadline_declares_death(s, how):
    a = await s.listener()
    peer = await s.client(wire.join("B"))
    await trio.sleep(0.5)
    {"close": peer.stream.close, "reset": s.network.cut, "silence": s.network.black_hole}[how]()
    await trio.sleep(10)
    assert a.times(ct.Disconnected) == [3]


@scene
async def test_pinging_stops_at_eof(s):
    await s.listener()
    peer = await s.client(wire.join("B"))
    await trio.sleep(1.5)
    await peer.stream.send_eof()
    await trio.sleep(10)
    assert peer.times(wire.PING) == [1]


@scene
async def test_each_peer_has_its_own_deadline(s):
    a = await s.listener()
    for name in "BCD":
        await s.client(wire.join(name))
        await trio.sleep(0.7)
    await trio.sleep(10)
    assert a.times(ct.Disconnected) == [3, 3.7, 4.4]


@scene
async def test_a_silent_or_dripping_client_is_closed_after_one_timeout_while_others_link(s):
    a = await s.listener()
    silent, dripping = await s.client(), await s.client()
    await s.connector()
    for byte in wire.join("a long name")[:4]:
        await dripping.send(bytes([byte]))
        await trio.sleep(0.9)
    assert (silent.closed_at, dripping.closed_at) == (3, 3)
    assert [type(event) for _, event in a.log] == [ct.Listening, ct.Linked]


@scene
async def test_connections_that_have_not_joined_displace_only_each_other(s, monkeypatch):
    monkeypatch.setattr(accept, "MAX_UNJOINED", 3)
    a, _ = await s.pair()
    strangers = [await s.client() for _ in range(5)]
    await s.connector("C")
    await trio.sleep(1)
    assert [stranger.closed_at for stranger in strangers] == [0, 0, 0, None, None]
    assert a.statistics().links == 2


@scene
async def test_a_frame_that_takes_three_timeouts_is_traffic(s):
    s.network.rate = 60_000 / 9
    a = await s.listener()
    await s.client(wire.join("B"), wire.msg("x" * 60_000))
    await trio.sleep(10)
    assert (a.texts, a.times(ct.Disconnected)) == (["x" * 60_000], [])


@scene
async def test_a_peer_that_stops_reading_times_out_while_we_are_blocked_writing(s):
    s.network.buffer_bytes = 1000
    a = await s.listener()
    await s.client(wire.join("B"), wire.ping(), read=False)
    await a.send("x" * 100_000)
    await trio.sleep(10)
    assert a.times(ct.Disconnected) == [3]


@scene
async def test_after_our_own_stall_waiting_traffic_counts_and_missed_beats_become_one(s):
    a = await s.listener()
    peer = await s.client(wire.join("B"))
    await trio.sleep(0.5)
    s.network.delay = 1
    await peer.send(wire.ping())
    s.network.delay = 0
    trio.lowlevel.current_clock().jump(6)
    await trio.sleep(2)
    assert a.times(ct.Disconnected) == []
    assert peer.times(wire.PING) == [6.5, 7, 8]
    assert a.statistics().missed_heartbeats == 5
    assert a.statistics().max_loop_lag == 5.5


@scene
async def test_a_slow_reader_of_a_plain_peer_keeps_beating_in_bounded_memory(s):
    a = await s.listener(read=False, buffer_bytes=100_000)
    peer = await s.client(wire.join("B"))
    texts = [f"{number:01000}" for number in range(3000)]
    s.nursery.start_soon(peer.send, *map(wire.msg, texts))
    await trio.sleep(20.5)
    assert len(peer.times(wire.PING)) == 20
    assert a.statistics().bytes_received < 400_000
    a.read_on()
    await trio.sleep(1)
    assert (a.texts, a.times(ct.Disconnected)) == (texts, [])


@pytest.mark.parametrize(("timeout", "period"), [(0.6, 0.2), (0.001, 0.02), (30, 3)])
@scene
async def test_we_beat_fast_enough_for_the_peers_timeout_down_to_a_floor(s, timeout, period):
    from chatterd_trio.wire.control import Greeting

    await s.listener(heartbeat=3, timeout=10)
    peer = await s.client(wire.join("B"), Greeting(bytes(16), int(timeout * 1000)).encode())
    await trio.sleep(2.5 * period)
    assert peer.times(wire.PING) == [period, 2 * period]


@scene
async def test_unlike_settings_do_not_flap(s):
    a, b = await s.listener(heartbeat=3, timeout=10), await s.connector(timeout=0.5)
    await trio.sleep(100)
    assert (a.times(ct.Disconnected), b.times(ct.Disconnected)) == ([], [])


@pytest.mark.parametrize(
    "junk",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\x16\x03\x01\x02\x00\x01",
        b"CH\x02\x01\x00\x01B",
        wire.msg("early"),
    ],
)
@scene
async def test_junk_closes_only_its_own_connection(s, junk):
    a, b = await s.pair()
    stranger = await s.client(junk)
    await b.send("still here")
    await trio.sleep(1)
    assert (stranger.closed_at, a.texts) == (0, ["still here"])
    assert len(a.events(ct.Rejected)) == len(a.events(ct.Linked)) == 1


@scene
async def test_a_wall_step_is_reported_and_moves_no_deadline(s):
    clocks = FakeClocks()
    a = await s.listener(clocks=clocks)
    await s.client(wire.join("B"))
    for step in (86400, -120):
        await trio.sleep(0.6)
        clocks.step_wall(step)
    await trio.sleep(10)
    assert a.events(ct.WallStepped) == [ct.WallStepped(86400), ct.WallStepped(-120)]
    assert (a.times(ct.Disconnected), a.statistics().wall_steps) == ([3], 2)


@pytest.mark.parametrize(("asleep", "death"), [(1, 2), (600, 0.5)])
@scene
async def test_a_suspend_counts_as_silence(s, asleep, death):
    clocks = FakeClocks()
    a = await s.listener(clocks=clocks)
    await s.client(wire.join("B"))
    await trio.sleep(0.5)
    clocks.suspend(asleep)
    await trio.sleep(10)
    assert a.times(ct.Disconnected) == [death]


@scene
async def test_a_crowd_beats_on_a_grid_and_never_late(s):
    await s.listener()
    peers = []
    for _ in range(100):
        await trio.sleep(0.003)
        peers.append((now(), HandPeer(await s.network.dial("127.0.0.1:9000"), s.nursery)))
    await trio.sleep(2.5)
    for start, peer in peers:
        first, second = peer.times(wire.PING)[:2]
        assert 15 / 16 <= round(first - start, 6) <= 1
        assert round(second - first, 6) == 1
    assert len({peer.times(wire.PING)[0] for _, peer in peers[65:]}) == 2
