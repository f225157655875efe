"""One peer among several restarts, or the room does."""

import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.wire import frames
from chatterd_trio.wire.control import Greeting, Resume, Start
from chatterd_trio.wire.records import of_lines
from scenes import now, scene


async def trio_of(s, **options):
    a, b = await s.listener(**options), await s.connector("B")
    await s.settle()
    c = await s.connector("C")
    await s.settle()
    return a, b, c, a.events(ct.Linked)[0].peer


async def end(s, party, how):
    if how == "silently killed":
        s.network.connections[0].black_hole()
    await (party.abandon() if how == "stopped" else party.crash())
    await s.settle()


@pytest.mark.parametrize("how", ["killed", "silently killed", "stopped"])
@pytest.mark.parametrize("away", [0, 60])
@scene
async def test_a_new_process_gets_what_its_name_was_owed(s, how, away):
    a, b, c, to_b = await trio_of(s, relay=True)
    b.pause()
    await a.send_batch(["seen", "unread"])
    await s.settle()
    await end(s, b, how)
    await a.send("private", to=to_b)
    await c.send("meanwhile")
    await trio.sleep(away)
    again = await s.connector("B")
    await s.settle()
    await a.send("to the old peer", to=to_b)
    await a.send("last")
    await a.flush()
    assert again.texts == ["seen", "unread", "private", "meanwhile", "to the old peer", "last"]
    assert now() == (3 if (how, away) == ("silently killed", 0) else away)
    assert sum(event.count for event in a.events(ct.Resending)) >= 2
    assert again.events(ct.Gap) == a.events(ct.Dropped) == []


@scene
async def test_the_old_process_loses_nothing_if_it_returns_after_all(s):
    a, _, _, _ = await trio_of(s)
    old = await s.connector("D", backoff=200, max_backoff=200)
    await s.settle()
    to_old = a.events(ct.Linked)[-1].peer
    s.network.connections[-1].cut()
    await a.send("one")
    await a.send("two", to=to_old)
    await s.settle()
    new = await s.connector("D")
    await s.settle()
    await a.send("three", to=to_old)
    await a.send("four")
    await a.flush()
    assert now() == 0
    await trio.sleep(300)
    await a.send("five", to=to_old)
    await a.flush()
    assert new.texts == ["one", "two", "three", "four"]
    assert old.texts == [*new.texts, "five"]


@scene
async def test_a_namesake_of_a_live_peer_inherits_nothing(s):
    a, b, _, to_b = await trio_of(s)
    b.pause()
    await a.send_batch(["one", "two"], to=to_b)
    namesake = await s.connector("B")
    await s.settle()
    await a.send("for all")
    await trio.sleep(60)
    assert namesake.texts == ["for all"]


@scene
async def test_a_peer_that_finished_leaves_nothing_to_inherit(s):
    a, b, _, _ = await trio_of(s)
    await b.finish()
    await b.abandon()
    await a.send("meanwhile")
    await a.flush()
    again = await s.connector("B")
    await trio.sleep(5)
    assert again.texts == again.events(ct.Gap) == []


@pytest.mark.parametrize(("how", "held_up_for"), [("stopped", 0), ("killed", 30)])
@scene
async def test_what_a_new_process_cannot_be_given_is_counted_at_both_ends(s, how, held_up_for):
    a, b, c, _ = await trio_of(s, buffer_bytes=20_000)
    await end(s, b, how)
    for number in range(100):
        await a.send(f"{number:01000}")
    await a.flush()
    assert (now(), len(c.texts)) == (held_up_for, 100)
    again = await s.connector("B")
    await s.settle()
    await a.send("last")
    await a.flush()
    assert (again.texts, [gap.count for gap in again.events(ct.Gap)]) == (["last"], [100])
    assert [event.count for event in a.events(ct.Skipped)] == [100]


@scene
async def test_a_flush_reports_what_a_stopped_peer_is_owed_and_its_heir_does_not_get_it(s):
    a, b, _, to_b = await trio_of(s)
    await end(s, b, "stopped")
    await a.send("private", to=to_b)
    await a.send("for all")
    with pytest.raises(ct.UnconfirmedError) as error:
        await a.flush()
    again = await s.connector("B")
    await trio.sleep(1)
    assert error.value.by_peer == {to_b: [b"private"]}
    assert (again.texts, again.events(ct.Gap)[0].count) == (["for all"], 1)


@pytest.mark.parametrize(("said", "missed"), [(10, 0), (100, 85)])
@scene
async def test_a_member_that_is_late_to_a_restarted_room_gets_what_it_has_heard(s, said, missed):
    a, speaker = await s.listener(relay=True), await s.connector("B")
    late = await s.connector("C", backoff=20, max_backoff=20)
    await s.settle()
    await a.crash()
    await s.listener(relay=True, buffer_bytes=20_000)
    texts = [f"{number:01000}" for number in range(said)]
    for text in texts:
        await speaker.send(text)
        await speaker.flush()
    newcomer = await s.connector("D")
    await trio.sleep(30)
    assert late.texts == texts[missed:]
    assert sum(gap.count for gap in late.events(ct.Gap)) == missed
    assert len(late.events(ct.RoomRestarted)) == 1
    assert newcomer.texts == newcomer.events(ct.RoomRestarted) == []


@scene
async def test_a_peer_whose_place_was_forgotten_gets_no_history(s):
    a = await s.listener(max_peers=1)
    b = await s.connector("B", backoff=100, max_backoff=100)
    await a.send("once only")
    await a.flush()
    s.network.cut()
    await trio.sleep(4)
    c = await s.connector("C")
    await trio.sleep(1)
    await c.crash()
    await trio.sleep(200)
    assert (b.texts, [event.resumed for event in b.events(ct.Linked)]) == (
        ["once only"],
        [False] * 2,
    )


@scene
async def test_the_places_of_absent_peers_are_bounded(s):
    a = await s.listener(max_peers=3)
    for number in range(10):
        party = await s.connector(str(number))
        await s.settle()
        await party.crash()
        await trio.sleep(4)
    assert [each.peer.name for each in a.statistics().peers] == list("789")


@scene
async def test_a_message_for_a_peer_known_only_by_its_join_follows_it_to_its_link(s):
    a, b = await s.listener(read=False), await s.connector(fast_redial=True)
    await s.settle()
    s.network.segment, s.network.rate = 7, 1000
    s.network.half_cut()
    linked = []
    async for event in a.endpoint:
        if isinstance(event, ct.Linked):
            linked.append(event)
            if len(linked) == 2:
                await a.send("early", to=event.peer)
            elif len(linked) == 3:
                break
    await a.send("late", to=linked[1].peer)
    await a.flush()
    assert (linked[2].peer, linked[2].replaces) == (linked[0].peer, linked[1].peer)
    assert b.texts == ["early", "late"]


@scene
async def test_only_a_room_may_speak_for_others(s):
    a, c = await s.listener(relay=True), await s.connector("C")
    await s.settle()
    forged = of_lines(b"hi\n", speaker=b"admin")
    await s.client(
        wire.join("B"),
        Greeting(b"i" * 16, 3000).encode(),
        Resume(b"s" * 16, bytes(16), 1, 0, 0, 0, 0, 4096).encode(),
        Start(0, 0, 0, fresh=True).encode(),
        wire.frame(frames.DATA, forged.header + forged.body),
    )
    assert [party.events(ct.Message)[0].sender for party in (a, c)] == ["B", "B"]


@scene
async def test_a_worker_that_finishes_with_work_undone_leaves_it_to_the_next(s):
    a, b, _, to_b = await trio_of(s)
    b.pause()
    await a.send_batch(["1", "2"], to=to_b)
    await b.finish()
    await b.abandon()
    again = await s.connector("B")
    await s.settle()
    await a.flush()
    assert (again.texts, a.events(ct.Dropped)) == (["1", "2"], [])


@scene
async def test_a_member_that_restarts_at_once_stays_present(s):
    _, b, c, _ = await trio_of(s, relay=True)
    await b.crash()
    again = await s.connector("B")
    await trio.sleep(10)
    assert c.events(ct.Presence) == [ct.Presence(ct.Change.PRESENT, ("B",))]
    assert again.events(ct.Presence) == [ct.Presence(ct.Change.PRESENT, ("C",))]


@scene
async def test_a_rebooted_host_that_resets_the_old_connection_late_loses_nothing(s):
    a, b, _, to_b = await trio_of(s)
    await end(s, b, "silently killed")
    await trio.sleep(1)
    again = await s.connector("B")
    await s.settle()
    await a.send("private", to=to_b)
    await trio.sleep(0.5)
    s.network.connections[0].cut()
    await a.flush()
    assert (again.texts, now()) == (["private"], 1.5)
