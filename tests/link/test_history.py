"""What a room said before a member came."""

import random

import pytest
import trio

import chatterd_trio as ct
from chatterd_trio.wire import earlier, records
from chatterd_trio.wire.frames import ProtocolError
from scenes import scene


def heard(party):
    return [(each.sender, each.text, each.said_at) for each in party.events(ct.Message)]


async def talk(s, **options):
    a, b = await s.listener(**options), await s.connector()
    for at, party, lines in [(1, b, b"1\n2\n3\n"), (2, a, b"4\n"), (3, b, b"5\n")]:
        await trio.sleep_until(at)
        await party.send_lines(lines)
    if "nats" not in options:
        await a.send("for B alone", to="B")
    await trio.sleep(1)
    return a, b


@scene
async def test_the_last_come_first_with_their_speakers_and_times(s, store):
    a, b = await talk(s, **store)
    c, d = await s.connector("C", history=4), await s.connector("D")
    await trio.sleep(1)
    await b.send("6")
    await trio.sleep(1)
    s.network.cut()
    await trio.sleep(10)
    before = [("B", "2", 1), ("B", "3", 1), ("A", "4", 2), ("B", "5", 3)]
    assert (heard(c), heard(d)) == ([*before, ("B", "6", None)], [("B", "6", None)])
    assert c.events(ct.Message)[0].id == a.events(ct.Message)[1].id


@pytest.mark.parametrize(("asked", "first"), [(1, 6), (4, 4), (100, 1)])
@scene
async def test_what_a_restarted_member_is_owed_comes_once(s, store, asked, first):
    _, b = await talk(s, **store)
    c = await s.connector("C")
    await trio.sleep(1)
    await c.crash()
    await b.send_lines(b"6\n7\n")
    await trio.sleep(1)
    heir = await s.connector("C", history=asked)
    await trio.sleep(10)
    assert heir.texts == list(map(str, range(first, 8)))


@scene
async def test_it_outlasts_the_listener_with_a_state_directory(s, tmp_path):
    a, b = await talk(s, relay=True, state=tmp_path)
    await a.crash()
    await s.listener(relay=True, state=tmp_path)
    await b.send("6")
    await b.flush()
    c = await s.connector("C", history=3)
    await trio.sleep(1)
    assert (c.texts, heard(c)[0]) == (["4", "5", "6"], ("A", "4", 2))


@pytest.mark.parametrize("is_room", [True, False])
@scene
async def test_a_listener_that_gives_none_is_named(s, store, is_room):
    a, _ = await s.listener(**store | {"history": False} if is_room else {}), await s.connector()
    await a.send("1")
    await a.flush()
    c = await s.connector("C", history=5)
    await trio.sleep(1)
    assert (c.texts, [each.feature for each in c.events(ct.Unsupported)]) == ([], ["history"])


@pytest.mark.parametrize(("spool_bytes", "most"), [(None, 4 << 20), (1 << 20, 128 << 10)])
@scene
async def test_it_is_bounded_and_never_fills_a_spool(s, tmp_path, spool_bytes, most):
    options = {"state": tmp_path, "spool_bytes": spool_bytes} if spool_bytes else {}
    _, b = await s.listener(relay=True, **options), await s.connector()
    for number in range(200):
        await b.send(f"{number:03}" + "x" * 30_000)
        await b.flush()
    c = await s.connector("C", history=1000)
    await trio.sleep(1)
    assert [int(text[:3]) for text in c.texts] == list(range(200 - most // 30_260, 200))


@pytest.mark.parametrize("seed", range(8))
@scene
async def test_whenever_one_comes_it_hears_an_unbroken_run(s, store, seed):
    rng, newcomers, said = random.Random(seed), [], 0
    a, b = await s.listener(**store), await s.connector(fast_redial=True)
    s.network.delay = 0.01
    for number in range(30):
        lines = range(said, said := said + rng.randint(1, 5))
        await b.send_lines(b"".join(b"%d\n" % each for each in lines))
        if rng.random() < 0.3:
            newcomers.append(await s.connector(f"N{number}", history=1000, fast_redial=True))
        await trio.sleep(rng.choice([0, 0.004, 0.015, 0.3]))
        if rng.random() < 0.2:
            s.network.cut()
    await trio.sleep(30)
    assert [party.texts for party in newcomers] == [a.texts] * len(newcomers)
    assert len(a.texts) == said


@scene
async def test_an_exact_output_gets_it_once(s, tmp_path):
    await talk(s, relay=True)
    counts = []
    for _ in range(2):
        c = await s.connector("C", history=9, state=tmp_path, exactly_once=True)
        await trio.sleep(5)
        await c.crash()
        counts.append(len(c.texts))
    assert counts == [5, 0]


@pytest.mark.parametrize("comes", ["before the repeats", "after them"])
@scene
async def test_what_is_said_again_after_a_restart_is_there_once(s, tmp_path, comes):
    a = await s.listener(relay=True, state=tmp_path, read=False)
    b = await s.connector(backoff=4, max_backoff=4)
    await b.send_lines(b"1\n2\n")
    await trio.sleep(5)
    await a.crash()
    await b.send("3")
    a = await s.listener(relay=True, state=tmp_path)
    await trio.sleep(0 if comes == "before the repeats" else 20)
    c = await s.connector("C", history=3)
    await trio.sleep(20)
    assert c.texts == ["1", "2", "3"]


@scene
async def test_a_refusing_room_deletes_what_it_had(s, tmp_path):
    a, _ = await talk(s, relay=True, state=tmp_path)
    for history in (False, True):
        await a.crash()
        a = await s.listener(relay=True, state=tmp_path, history=history)
        await trio.sleep(1)
    c = await s.connector("C", history=9)
    await trio.sleep(1)
    assert c.texts == []


@scene
async def test_one_that_finishes_at_once_still_gets_it_all(s, store):
    _, b = await s.listener(**store), await s.connector()
    await b.send_batch([b"x" * 200] * 10_000)
    await b.flush()
    s.network.delay = 0.05
    c = await s.connector("C", history=10_000, will_finish=True)
    await c.finish()
    await trio.sleep(1)
    assert len(c.texts) == 10_000


def test_a_damaged_history_is_a_protocol_error():
    record = records.of_lines(b"a\nb\n", b"B").tag(b"o" * 16, 7)
    notice = earlier.Earlier([earlier.Said(1.5, record)] * 2)
    body = notice.body
    assert len(body) == notice.size - records.HEADER.size
    assert [(at, each.messages()) for at, each in earlier.parse(body)] == [(1.5, [b"a", b"b"])] * 2
    for end in range(4, len(body)):
        with pytest.raises(ProtocolError):
            earlier.parse(body[:end])
