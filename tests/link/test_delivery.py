import contextlib

import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.core import incoming
from chatterd_trio.wire import frames
from chatterd_trio.wire.control import Greeting, Resume, Start
from scenes import HandPeer, now, scene
from simulation import simulate


async def take_message(endpoint):
    while not isinstance(event := await endpoint.receive(), ct.Message):
        pass
    return event.text


async def flood(party, count, size=1000):
    for number in range(count):
        await party.send(f"{number:0{size}}")


def numbers(party):
    return [int(text) for text in party.texts]


@pytest.mark.parametrize("hundred", range(4))
def test_the_promise_under_random_faults(hundred):
    for seed in range(100 * hundred, 100 * hundred + 100):
        simulate(seed)


@scene
async def test_a_message_is_confirmed_only_when_the_loop_has_moved_past_it(s):
    a, b = await s.listener(read=False), await s.connector()
    await b.send_batch(["1", "2", "3"])
    seen = []
    for _ in range(3):
        await take_message(a)
        await s.settle()
        seen.append(b.statistics().unconfirmed_messages)
    a.confirm()
    await b.flush()
    assert (seen, now()) == ([3, 2, 1], 0)


@scene
async def test_confirmations_give_the_round_trip_without_the_receivers_delay(s):
    s.network.delay = 0.025
    a, b = await s.listener(read=False), await s.connector()
    await b.send("x")
    await take_message(a)
    await trio.sleep(0.7)
    a.confirm()
    await b.flush()
    assert a.statistics().round_trip == b.statistics().round_trip == 0.05
    s.network.delay = 0.1
    await trio.sleep(22)
    assert b.statistics().round_trip == 0.2


@scene
async def test_a_restarted_listener_gets_what_was_unconfirmed_and_the_sender_says_so(s):
    a, b = await s.listener(read=False), await s.connector()
    await b.send_lines(b"1\n2\n3\n4\n")
    assert [await take_message(a), await take_message(a)] == ["1", "2"]
    await s.settle()
    await a.crash()
    again = await s.listener()
    await b.flush()
    assert (again.texts, again.events(ct.Midstream)[0].count) == (["2", "3", "4"], 1)
    assert [event.count for event in b.events(ct.Resending)] == [3]


@scene
async def test_a_restarted_connector_gets_what_nobody_had_confirmed(s):
    a, b = await s.listener(), await s.connector(read=False)
    await a.send_batch(["1", "2", "3"])
    assert [await take_message(b), await take_message(b)] == ["1", "2"]
    await s.settle()
    await b.crash()
    again = await s.connector()
    await a.flush()
    assert again.texts == ["2", "3"]
    assert [event.count for event in a.events(ct.Resending)] == [2]


@scene
async def test_senders_of_one_name_are_different_links(s):
    a = await s.listener()
    for _ in range(2):
        await (await s.connector("B")).send("same")
    await trio.sleep(10)
    assert a.texts == ["same", "same"]
    assert len({message.peer for message in a.events(ct.Message)}) == a.statistics().links == 2


@pytest.mark.parametrize("segment", [1, 1000])
@scene
async def test_a_returning_peer_takes_over_from_its_half_open_connection(s, segment):
    s.network.segment = segment
    a, b = await s.listener(), await s.connector(fast_redial=True)
    await b.send("before")
    await trio.sleep(0.5)
    s.network.half_cut()
    await b.send("after")
    await trio.sleep(20)
    before, after = a.events(ct.Message)
    assert (before.peer, after.text) == (after.peer, "after")
    assert [event.reason for event in a.events(ct.Disconnected)] == [ct.Reason.REPLACED]
    assert [event.replaces for event in a.events(ct.Linked)].count(None) == 2
    assert len(a.statistics().peers) == 1


@pytest.mark.parametrize(
    ("forgery", "cause"),
    [({"secret": b"x" * 16}, "secret"), ({"records": 99}, "impossible"), ({"attempt": 1}, "older")],
)
@scene
async def test_a_bad_resume_leaves_the_live_link_alone(s, forgery, cause):
    a = await s.listener()
    opening = wire.join("B") + Greeting(b"i" * 16, 3000).encode()
    first = Resume(b"s" * 16, bytes(16), 1, 0, 0, 0, 0, 4096)
    live = await s.client(opening, first.encode())
    answer = Resume.parse(live.payloads(frames.RESUME)[0])
    good = first._replace(echo=answer.secret, attempt=2, records=1)
    forger = await s.client(opening, good._replace(**forgery).encode())
    await trio.sleep(1)
    assert cause in a.events(ct.Rejected)[0].reason
    assert (forger.closed_at, live.closed_at, a.events(ct.Disconnected)) == (0, None, [])
    await s.client(opening, good.encode())
    assert live.closed_at == 1


@scene
async def test_connections_far_shorter_than_a_message_still_deliver_it(s):
    s.network.cut_next_after(*[1500] * 500)
    a, b = await s.listener(), await s.connector(fast_redial=True)
    await b.send("x" * 100_000)
    await b.flush()
    assert a.texts == ["x" * 100_000]
    assert 60 < b.statistics().reconnects < 120


@scene
async def test_a_slow_receiver_slows_the_sender_and_both_stay_linked(s):
    a, b = await s.listener(read=False), await s.connector(buffer_bytes=100_000)
    s.nursery.start_soon(flood, b, 1000)
    await trio.sleep(600)
    assert 90_000 < b.statistics().bytes_sent < 102_000
    with pytest.raises(trio.WouldBlock):
        b.send_nowait("more")
    a.read_on()
    await trio.sleep(1)
    assert (numbers(a), b.events(ct.Disconnected)) == (list(range(1000)), [])


@scene
async def test_a_dead_peer_is_noticed_while_the_receiver_is_full(s):
    a, b = await s.listener(read=False, buffer_bytes=10_000), await s.connector()
    s.nursery.start_soon(flood, b, 1000)
    await trio.sleep(10.5)
    s.network.black_hole()
    await trio.sleep(2.499)
    assert a.statistics().links == 1
    await trio.sleep(0.002)
    assert a.statistics().links == 0


@scene
async def test_a_listeners_memory_has_one_bound_over_all_its_peers(s):
    a = await s.listener(read=False)
    senders = [await s.connector(str(number)) for number in range(12)]
    for sender in senders:
        await sender.send(bytes(7 << 20))
    await trio.sleep(10)
    assert a.statistics().bytes_received < 40 << 20
    a.read_on()
    for sender in senders:
        await sender.flush()
    assert len(a.events(ct.Message)) == 12


@scene
async def test_a_lone_peer_may_hold_the_listener_up_for_ever(s):
    a, b = await s.listener(buffer_bytes=20_000), await s.connector(read=False)
    s.nursery.start_soon(flood, a, 100)
    await trio.sleep(300)
    b.read_on()
    await trio.sleep(1)
    assert (numbers(b), a.events(ct.Dropped)) == (list(range(100)), [])


@pytest.mark.parametrize("stall", ["reading", "network"])
@scene
async def test_among_several_a_stalled_peer_is_dropped_and_both_ends_count_the_gap(s, stall):
    a = await s.listener(buffer_bytes=20_000, stall=4)  # not the timeout, or either may come first
    slow, quick = await s.connector("S", backoff=20, max_backoff=20), await s.connector("Q")
    await s.settle()
    slow.pause() if stall == "reading" else s.network.connections[0].black_hole()
    await flood(a, 200)
    assert now() == 4
    await trio.sleep(1)
    slow.read_on()
    await trio.sleep(30)
    await a.send("200")
    await a.flush()
    assert numbers(quick) == list(range(201))
    [dropped], [skipped], [gap] = a.events(ct.Dropped), a.events(ct.Skipped), slow.events(ct.Gap)
    assert (dropped.peer.name, dropped.reason) == ("S", ct.DropReason.STALLED)
    assert skipped.count == gap.count
    assert numbers(slow) == [*range(200 - gap.count), 200]


@scene
async def test_a_slow_peer_that_keeps_taking_is_not_dropped(s):
    a = await s.listener(buffer_bytes=20_000, stall=3)
    slow, _ = await s.connector("S", read=False), await s.connector("Q")
    await s.settle()
    s.nursery.start_soon(flood, a, 60)
    for number in range(60):
        assert int(await take_message(slow)) == number
        await trio.sleep(2.5)
    assert a.events(ct.Dropped) == []


@scene
async def test_a_peer_on_a_slow_line_is_not_dropped_within_a_long_message(s):
    a, slow = await s.listener(buffer_bytes=20_000, stall=3), await s.connector()
    (await s.client(wire.join("P"))).keep_pinging()  # what is written to it counts as confirmed
    s.network.rate = 10_000
    for _ in range(2):
        await a.send("x" * 100_000)
    await trio.sleep(25)
    assert (len(slow.texts), slow.events(ct.Gap)) == (2, [])


@scene
async def test_what_is_kept_for_an_absent_peer_expires_and_still_nothing_arrives_twice(s):
    a, b = await s.listener(keep_absent=60), await s.connector()
    await trio.sleep(0.5)
    s.network.delay = 0.1
    await a.send("dealt with")
    await b.send("dealt with")
    await trio.sleep(0.15)
    s.network.black_hole()  # with both confirmations on their way
    await a.send("private", to=a.events(ct.Linked)[0].peer)
    await a.send("for anyone")
    await trio.sleep(600)
    [dropped] = a.events(ct.Dropped)
    assert (a.times(ct.Dropped), dropped.reason, dropped.unconfirmed) == ([63.6], "expired", 3)
    s.network.heal()
    await trio.sleep(10)
    assert (a.texts, b.texts) == (["dealt with"], ["dealt with", "for anyone"])
    assert [gap.count for gap in b.events(ct.Gap)] == [1]


@pytest.mark.parametrize("lost", ["nothing", "the confirmation", "the sender"])
@scene
async def test_a_once_listener_lingers_until_its_last_confirmation_is_heard(s, lost):
    s.network.delay = 0.125
    a, b = await s.listener(once=True), await s.connector()
    await trio.sleep(0.75)
    await b.send("all")

    async def finish():
        with contextlib.suppress(ct.UnconfirmedError):  # when it crashes
            await b.finish()
            await b.abandon()

    s.nursery.start_soon(finish)
    await trio.sleep(0.2)
    if lost != "nothing":
        s.network.cut()
    if lost == "the sender":
        await b.crash()
    await a.wait_closed()
    assert (a.texts, a.times(ct.Finished)) == (["all"], [0.875])
    assert now() == {"nothing": 1.125, "the confirmation": 4.492, "the sender": 13.875}[lost]
    assert a.statistics().timeouts == 0


@pytest.mark.parametrize("limit", [{"once": True}, {"max_peers": 1}])
@scene
async def test_a_full_listener_refuses_a_new_peer_and_takes_its_own_back(s, limit):
    a, b = await s.listener(**limit), await s.connector(fast_redial=True)
    await s.settle()
    c = await s.connector("C")
    plain = await s.client(wire.join("P"), wire.msg("let me in"))
    await trio.sleep(10.5)
    s.network.connections[0].half_cut()
    await b.send("back")
    await b.flush()
    assert (a.texts, c.events(ct.Linked), plain.closed_at) == (["back"], [], 0)
    assert "refused" in c.events(ct.DialFailed)[0].reason


@scene
async def test_a_peer_is_plain_only_by_the_frame_after_its_join(s):
    a = await s.listener()
    await a.send_lines(b"one\r\n\nlast")
    peer = await s.client(wire.join("B"))
    await trio.sleep(2.5)
    await peer.send(wire.ping())
    assert peer.payloads(wire.MSG) == [b"one", b"", b"last"]
    assert peer.times(wire.MSG) == [2.5] * 3
    assert a.statistics().unconfirmed_messages == 0
    assert a.events(ct.Linked)[0].peer.plain


@scene
async def test_a_plain_peer_is_finished_by_an_orderly_close(s):
    peers = []

    async def v3(stream):
        peers.append(HandPeer(stream, s.nursery))
        await peers[0].send(wire.join("A"), wire.ping(), wire.frame(wire.DELIVER, b"C\0hello"))
        await trio.sleep_forever()

    await s.server(v3)
    b = await s.connector()
    await b.send("bye")
    await b.finish()
    assert (peers[0].payloads(wire.MSG), peers[0].closed_at) == ([b"bye"], 0)
    assert [(m.sender, m.text) for m in b.events(ct.Message)] == [("C", "hello")]


@scene
async def test_a_once_listener_outlasts_its_own_slow_reader(s):
    a, b = await s.listener(once=True, read=False), await s.connector()
    await b.send("slow")
    s.nursery.start_soon(b.finish)
    await trio.sleep(0.5)
    s.network.black_hole()
    await trio.sleep(100)
    a.read_on()
    s.network.heal()
    await b.flush()
    assert a.texts == ["slow"]


@scene
async def test_our_own_stall_gets_no_peer_dropped(s):
    a = await s.listener(buffer_bytes=20_000, stall=3)
    slow, _ = await s.connector("S", read=False, timeout=60), await s.connector("Q", timeout=60)
    await s.settle()
    s.nursery.start_soon(flood, a, 60)
    await trio.sleep(0.5)
    s.network.delay = 1
    slow.read_on()
    await s.settle()
    s.network.delay = 0
    trio.lowlevel.current_clock().jump(6)
    await trio.sleep(10)
    assert (numbers(slow), a.events(ct.Dropped)) == (list(range(60)), [])


@scene
async def test_a_plain_peer_that_reads_slowly_is_not_dropped(s):
    s.network.buffer_bytes = 10_000
    a, _ = await s.listener(buffer_bytes=100_000, stall=3), await s.connector()
    peer = await s.client(wire.join("P"), read=False)
    peer.keep_pinging()
    s.nursery.start_soon(flood, a, 3, 600_000)
    while now() < 17:  # noqa: ASYNC110
        await trio.sleep(len(await peer.stream.receive_some()) / 100_000)
    assert a.events(ct.Dropped) == []


@scene
async def test_a_dropped_peer_hears_of_its_gap_when_the_listener_leaves(s):
    a, _ = await s.pair(buffer_bytes=20_000)
    stalled = await s.connector("S", read=False, buffer_bytes=20_000)
    await s.settle()
    await flood(a, 200)
    await a.abandon()
    stalled.read_on()
    await s.settle()
    assert len(stalled.texts) + stalled.events(ct.Gap)[0].count == 200
    assert a.events(ct.Skipped)[0].count == stalled.events(ct.Gap)[0].count


@scene
async def test_a_connector_cannot_claim_a_gap(s):
    a = await s.listener()
    resume = Resume(b"s" * 16, bytes(16), 1, 0, 0, 0, 0, 4096)
    starts = Start(0, 0, 0, fresh=True).encode() + Start(5, 5, 0, fresh=False).encode()
    await s.client(wire.join("B"), Greeting(b"i" * 16, 3000).encode(), resume.encode(), starts)
    assert (a.events(ct.Gap), a.events(ct.Disconnected)[0].reason) == ([], ct.Reason.PROTOCOL_ERROR)


@scene
async def test_plain_peers_that_come_and_go_cannot_fill_memory(s, monkeypatch):
    monkeypatch.setattr(incoming, "_MAX_OVERFILL", 10_000)
    a = await s.listener(read=False, buffer_bytes=10_000)
    for _ in range(50):
        await s.client(wire.join("P"), wire.msg(bytes(4000)), b"not a frame")
    assert a.statistics().bytes_received < 25_000
