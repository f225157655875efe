"""Sending to a name, and taking messages back."""

import pytest
import trio

import chatterd_trio as ct
import wire
from scenes import now, scene


@pytest.fixture(params=["memory", "state"])
def store(request, tmp_path):
    return {"state": tmp_path / "a"} if request.param == "state" else {}


@scene
async def test_what_is_sent_to_a_name_waits_for_the_first_peer_of_that_name(s, store):
    a, c = await s.listener(**store), await s.connector("C")
    await a.send("one", to="B")
    await a.send("for all")
    await a.send_batch(["two"], to="B")
    with trio.move_on_after(600) as waiting:
        await a.flush()
    b = await s.connector("B")
    await a.flush()
    assert (waiting.cancelled_caught, b.texts, c.texts) == (True, ["one", "two"], ["for all"])
    assert [each.peer.name for each in a.statistics().peers] == ["C", "B"]
    assert a.events(ct.Dropped) == []


@scene
async def test_a_name_that_nobody_has_holds_up_no_broadcast(s):
    a, _ = await s.pair(buffer_bytes=2000)
    await a.send("x", to="typo")
    for _ in range(100):
        await a.send(bytes(1000))
    assert now() == 0


@scene
async def test_a_name_is_kept_through_a_restart_with_a_state_directory(s, tmp_path):
    a = await s.listener(state=tmp_path)
    await a.send("one", to="B")
    await a.sync()
    await a.crash()
    a = await s.listener(state=tmp_path)
    await a.send("two", to="B")
    b = await s.connector()
    await a.flush()
    assert b.texts == ["one", "two"]


@scene
async def test_a_name_means_the_latest_peer_and_also_one_that_is_away_or_plain(s, store):
    a, old, new = await s.listener(**store), await s.connector(), None
    await s.settle()
    new = await s.connector()
    await s.settle()
    await a.send("1", to="B")
    await a.flush()
    await old.finish()
    await old.abandon()
    s.network.black_hole()
    await trio.sleep(10)
    await a.send("2", to="B")
    await a.send("3", to="P")
    s.network.heal()
    plain = await s.client(wire.join("P"), wire.ping())
    plain.keep_pinging()
    await a.flush()
    assert (old.texts, new.texts, plain.payloads(wire.MSG)) == ([], ["1", "2"], [b"3"])


@scene
async def test_a_peer_that_returns_after_it_has_expired_gets_what_came_for_its_name_since(s):
    a, b = await s.listener(keep_absent=30), await s.connector()
    await s.settle()
    s.network.black_hole()
    await trio.sleep(40)
    await a.send("kept", to="B")
    s.network.heal()
    await a.flush()
    assert b.texts == ["kept"]


@pytest.mark.parametrize("how", ["crash", "abandon"])
@scene
async def test_what_a_lost_worker_had_not_confirmed_goes_elsewhere(s, store, how):
    a, b = await s.listener(**store), await s.connector(read=False)
    await s.settle()
    peer = a.events(ct.Linked)[0].peer
    await a.send_batch(["done", "begun", "waiting"], to=peer)
    for _ in range(2):
        await anext(b.messages())
    await s.settle()
    await getattr(b, how)()
    await a.send("late", to=peer)
    assert (a.take_back(peer), a.take_back(peer)) == ([b"begun", b"waiting", b"late"], [])
    await a.flush()
    b = await s.connector()
    await a.send("fresh", to="B")
    await a.flush()
    assert (b.texts, b.events(ct.Gap), a.events(ct.Dropped), now()) == (["fresh"], [], [], 0)


@scene
async def test_a_peer_that_was_only_cut_off_sees_no_gap_and_misses_no_broadcast(s, store):
    a, b = await s.listener(**store), await s.connector()
    await s.settle()
    s.network.connections[0].black_hole()
    await a.send("news")
    await a.send("job", to="B")
    await s.settle()
    assert a.take_back("B") == [b"job"]
    await a.send("next job", to="B")
    await a.flush()
    assert (b.texts, b.events(ct.Gap)) == (["news", "next job"], [])


@scene
async def test_what_was_dropped_can_be_taken_back_and_is_then_not_reported(s):
    a, b = await s.listener(keep_absent=5), await s.connector(read=False)
    await a.send("job", to="B")
    await s.settle()
    await b.crash()
    await trio.sleep(10)
    assert a.take_back(a.events(ct.Dropped)[0].peer) == [b"job"]
    await a.flush()


@scene
async def test_what_an_heir_has_taken_over_stays_with_it(s):
    a, b = await s.listener(), await s.connector(read=False)
    await a.send("job", to="B")
    await s.settle()
    await b.crash()
    b = await s.connector(read=False)
    await s.settle()
    elder, heir = (event.peer for event in a.events(ct.Linked))
    assert (a.take_back(elder), a.take_back(heir)) == ([], [b"job"])


async def test_the_block_ends_cleanly_once_all_is_taken_back(memory_network, store):
    async with ct.listen("hub:1", name="A", network=memory_network, **store) as hub:
        await hub.send("job", to="nobody")
        assert (hub.take_back("nobody"), hub.take_back("unknown")) == ([b"job"], [])
    assert (now(), hub.statistics().peers) == (0, ())


@scene
async def test_heirs_in_a_row_each_confirm_part_of_a_stored_batch(s, tmp_path):
    a = await s.listener(state=tmp_path)
    await a.send_batch(["one", "two"], to="B")
    for expected in ("one", "two"):
        b = await s.connector(read=False)
        (message := await anext(b.messages())).confirm()
        await s.settle()
        await b.crash()
        assert message.text == expected
    await trio.sleep(10)
    assert a.statistics().unconfirmed_messages == 0
