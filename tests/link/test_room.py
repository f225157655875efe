"""A room, in each store where that makes no difference."""

import trio

import chatterd_trio as ct
import wire
from scenes import now, scene


def heard(party):
    return [(message.sender, message.text) for message in party.events(ct.Message)]


def presence(party):
    return [(time, e.change, *e.names) for time, e in party.log if isinstance(e, ct.Presence)]


async def open_room(s, **options):
    members = [await s.listener(**options)]
    for name in "BC":
        members.append(await s.connector(name))
        await s.settle()
    return members


@scene
async def test_what_one_says_goes_to_all_the_others(s, store):
    a, b, c = await open_room(s, **store)
    plain = await s.client(
        wire.join("P"), wire.msg("from P"), wire.frame(wire.DELIVER, b"B\0forged")
    )
    for party in (b, a):
        await party.send(f"from {party.name}")
        await s.settle()
    assert heard(a) == [("P", "from P"), ("B", "from B")]
    assert heard(b) == [("P", "from P"), ("A", "from A")]
    assert heard(c) == [("P", "from P"), ("B", "from B"), ("A", "from A")]
    assert plain.payloads(wire.MSG) == [b"B: from B", b"from A"]


@scene
async def test_members_learn_who_is_present_joins_leaves_and_times_out(s, store):
    _, b, c = await open_room(s, **store)
    await trio.sleep(0.5)
    await s.client(wire.join("P"))
    await trio.sleep(5)
    await b.abandon()
    await trio.sleep(5)
    assert presence(b)[:2] == [(0, "present"), (0, "joined", "C")]
    assert presence(c) == [
        (0, "present", "B"),
        (0.5, "joined", "P"),
        (3.5, "timed_out", "P"),
        (5.5, "left", "B"),
    ]


@scene
async def test_a_member_who_resumes_gets_what_was_said_meanwhile(s, store):
    _, b, c = await open_room(s, **store)
    s.network.connections[1].black_hole()
    for number in range(10):
        await b.send(str(number))
        await trio.sleep(0.5)
    assert c.texts == list("0123456789")
    assert [change for _, change, *_ in presence(b)] == ["present", "joined", "timed_out", "joined"]


@scene
async def test_a_stalled_member_holds_the_room_up_for_ten_timeouts(s):
    a, b, c = await open_room(s, relay=True, buffer_bytes=10_000)
    stalled = await s.connector("S", read=False)
    await s.settle()
    for _ in range(300):
        await b.send("x" * 1000)
        await b.flush()
    await s.settle()
    assert (now(), len(c.texts), len(a.events(ct.Dropped))) == (30, 300, 1)
    stalled.read_on()
    await s.settle()
    assert len(stalled.texts) + stalled.events(ct.Gap)[0].count == 300
    assert presence(stalled)[-1] == (30, "present", "B", "C")


@scene
async def test_closing_a_held_up_room_leaves_no_hole_and_says_who_is_behind(s):
    a = await s.listener(relay=True, read=False, buffer_bytes=10_000)
    b, _ = await s.connector("B"), await s.connector("S", read=False)
    await s.settle()
    for number in range(14):
        await b.send(f"{number:01000}")
        await s.settle()
    await a.abandon()
    a.read_on()
    await s.settle()
    assert a.texts == []
    assert [(e.peer.name, e.reason) for e in a.events(ct.Dropped)] == [("S", ct.DropReason.CLOSED)]


@scene
async def test_a_plain_member_is_not_kept_waiting_behind_news_that_v3_has_no_frames_for(s, store):
    a = await s.listener(**store)
    plain = await s.client(wire.join("P"))
    for _ in range(300):
        await s.client(wire.join("other"))
    await a.send("behind 300 joins")
    await plain.send(wire.ping())
    assert plain.times(wire.MSG) == [0]


@scene
async def test_a_member_that_restarts_gets_the_rest_and_was_never_away(s, store):
    _, b, c = await open_room(s, **store)
    for party in (b, c):
        await party.send("before")
        await trio.sleep(0.5)
    await c.crash()
    await b.send("meanwhile")
    await trio.sleep(0.5)
    heir = await s.connector("C")
    await trio.sleep(10)
    assert heir.texts == ["meanwhile"]
    assert presence(b) == [(0, "present"), (0, "joined", "C")]


@scene
async def test_a_crowd_gets_every_line_within_a_moment(s, store):
    _, b, *crowd = await open_room(s, **store)
    crowd += [await s.connector(f"M{number}") for number in range(20)]
    await trio.sleep(1)
    for number in range(50):
        await b.send(str(number))
        await trio.sleep(0.001)
    await trio.sleep(0.005)
    assert {tuple(each.texts) for each in crowd} == {tuple(map(str, range(50)))}
    assert crowd[0].times(ct.Message)[0] == 1
    assert len(set(crowd[0].times(ct.Message))) <= (50 if store == {"relay": True} else 13)


@scene
async def test_an_elder_that_returns_after_all_and_its_heir_hear_each_other(s, store):
    await s.listener(**store)
    elder = await s.connector("C", backoff=20, max_backoff=20)
    await trio.sleep(1)
    await elder.send("before")
    await trio.sleep(1)
    s.network.cut()
    await trio.sleep(4)
    heir = await s.connector("C")
    await trio.sleep(30)
    await elder.send("from the elder")
    await heir.send("from the heir")
    await trio.sleep(1)
    assert (elder.texts, heir.texts) == (["from the heir"], ["from the elder"])
