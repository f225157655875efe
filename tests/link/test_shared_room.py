"""Several listeners that are one room, on a JetStream in memory."""

import pytest
import trio

import chatterd_trio as ct
import wire
from scenes import Meter, now, scene

ONE, TWO = "127.0.0.1:9000", "127.0.0.1:9001"
BOTH = f"{ONE},{TWO}"


async def listener(s, host, **options):
    address = {"one": ONE, "two": TWO}[host]
    return await s.listener(relay=True, nats=host, address=address, **options)


async def two_listeners(s, **options):
    return await listener(s, "one", **options), await listener(s, "two", **options)


async def member(s, name, address, **options):
    party = await s.connector(name, address=address, **options)
    await s.settle()
    return party


async def kill(listener, way):
    way.cut()  # or it would store its members' last places
    await listener.crash()


def heard(party):
    return [(message.sender, message.text) for message in party.events(ct.Message)]


def presence(party):
    return [(time, e.change, *e.names) for time, e in party.log if isinstance(e, ct.Presence)]


def numbers(count, start=0):
    return [str(number) for number in range(start, start + count)]


async def say(party, texts, pause=0.01):
    for text in texts:
        await party.send(text)
        await trio.sleep(pause)


@scene
async def test_members_of_all_listeners_hear_one_order(s, jetstream):
    jetstream.ways["two"].delay = 0.007
    one, two = await two_listeners(s)
    b, c = await member(s, "B", ONE), await member(s, "C", TWO)
    hearers = [await member(s, "D", ONE), await member(s, "E", TWO)]
    async with trio.open_nursery() as nursery:
        for party in (b, c, two):
            nursery.start_soon(say, party, numbers(30), 0.003)
    await trio.sleep(1)
    order = heard(one)
    assert sorted(order) == sorted((name, text) for name in "ABC" for text in numbers(30))
    assert [heard(each) for each in hearers] == [order, order]
    for party in (b, c, two):
        assert heard(party) == [each for each in order if each[0] != party.name]


@scene
async def test_a_message_is_confirmed_when_jetstream_has_answered(s, jetstream):
    await listener(s, "one", read=False)
    b = await member(s, "B", ONE)
    jetstream.ways["one"].delay = 0.1
    for text, at in ("the chain is looked at first", 0.4), ("and then known", 0.6):
        await b.send(text)
        await b.flush()
        assert now() == at


@scene
async def test_a_move_loses_and_repeats_nothing_in_either_direction(s, jetstream):
    jetstream.ways["one"].delay = 0.02
    one, two = await two_listeners(s)
    mover, stayer = await member(s, "M", BOTH), await member(s, "S", TWO)
    async with trio.open_nursery() as nursery:
        for party in (mover, stayer):
            nursery.start_soon(say, party, numbers(600))
        await trio.sleep(1.013)
        await kill(one, jetstream.ways["one"])
    await trio.sleep(1)
    assert mover.texts == stayer.texts == numbers(600)
    assert len(two.texts) == 1200
    assert not mover.events(ct.Gap | ct.RoomRestarted | ct.Resending | ct.Midstream)


@scene
async def test_a_member_gets_all_that_was_said_while_every_listener_was_replaced(s, jetstream):
    one = await listener(s, "one")
    away = await member(s, "M", TWO + "," + ONE, max_backoff=100_000, backoff=100_000)
    await say(one, numbers(5))
    await kill(one, jetstream.ways["one"])
    one = await listener(s, "one")
    await say(one, numbers(100, 5))
    await kill(one, jetstream.ways["one"])
    await listener(s, "two")
    await trio.sleep(10)
    away.redial_now()
    await trio.sleep(1)
    assert away.texts == numbers(105)


@scene
async def test_a_paused_listener_adds_nothing_for_a_member_that_has_moved(s, jetstream):
    _, two = await two_listeners(s)
    mover = await member(s, "M", BOTH, network=(meter := Meter(s.network)))
    await say(mover, numbers(3))
    jetstream.ways["one"].delay = 20
    await say(mover, numbers(3, 3))
    s.network.connections[0].black_hole()
    meter.unreachable = ONE
    await trio.sleep(5)
    await say(mover, numbers(3, 6))
    jetstream.ways["one"].delay = 0
    await trio.sleep(60)
    assert two.texts == numbers(9)


@scene
async def test_a_member_that_comes_back_to_its_first_listener_goes_on_from_the_second(s, jetstream):
    one, two = await two_listeners(s)
    meter = Meter(s.network)
    mover, speaker = await member(s, "M", BOTH, network=meter), await member(s, "S", ONE)
    s.network.connections[0].black_hole()
    meter.unreachable = ONE
    await say(speaker, [text.zfill(1000) for text in numbers(500)])
    meter.unreachable = None
    await trio.sleep(2)
    await kill(two, jetstream.ways["two"])
    before = sum(size for _, size in meter.down)
    await say(speaker, numbers(10, 500), 0.5)
    assert list(map(int, mover.texts)) == list(range(510))
    assert sum(size for _, size in meter.down) - before < 3000
    assert not mover.events(ct.Gap) + one.events(ct.Dropped | ct.Skipped)


@scene
async def test_a_lost_answer_repeats_nothing(s, jetstream):
    one = await listener(s, "one")
    b = await member(s, "B", ONE)
    jetstream.ways["one"].loses_answers = 3
    await say(b, numbers(20), 0.2)
    assert one.texts == numbers(20)


@scene
async def test_while_nats_is_away_links_stay_up_and_senders_wait(s, jetstream):
    one, _ = await two_listeners(s)
    b, c = await member(s, "B", ONE), await member(s, "C", TWO)
    for way in jetstream.ways.values():
        way.cut(stays_away=True)
    await b.send("waits")
    await one.send("and so does this")
    await trio.sleep(60.2)
    assert (b.statistics().unconfirmed_messages, one.nats_failing, c.texts) == (1, "cut off", [])
    for way in jetstream.ways.values():
        way.is_away = False
    await b.flush()
    await one.flush()
    await trio.sleep(10)
    assert (sorted(c.texts), one.nats_failing) == (["and so does this", "waits"], None)
    assert (one.times(ct.NatsFailing), one.times(ct.NatsWorking)) == ([0], [60.5])
    assert not b.events(ct.Disconnected)
    assert presence(b) == [(0, "present"), (0, "joined", "C")]


@scene
async def test_presence_covers_all_listeners_and_a_dead_ones_members_time_out(s, jetstream):
    await listener(s, "one")
    b = await member(s, "B", ONE)
    two = await listener(s, "two")
    await s.settle()
    c, d = await member(s, "C", TWO), await member(s, "D", TWO)
    await member(s, "a guest", TWO, guest=True)
    await trio.sleep(0.5)
    await d.abandon()
    await trio.sleep(2)
    await kill(two, jetstream.ways["two"])
    await trio.sleep(10)
    assert presence(c)[0] == (0, "present", "B")
    assert presence(b)[1:] == [
        (0, "joined", "C"),
        (0, "joined", "D"),
        (0.5, "left", "D"),
        (pytest.approx(5.5, abs=0.5), "timed_out", "C"),
    ]


@scene
async def test_a_quick_move_is_no_news_to_the_others(s, jetstream):
    one, _ = await two_listeners(s)
    b, mover = await member(s, "B", TWO), await member(s, "M", BOTH, fast_redial=True)
    await kill(one, jetstream.ways["one"])
    await trio.sleep(10)
    assert presence(b) == [(0, "present"), (0, "joined", "M")]
    assert [each[1:] for each in presence(mover)] == [("present", "B")] * 2


@scene
async def test_a_long_roll_goes_in_several_words(s, jetstream):
    jetstream.max_bytes = 1024
    await listener(s, "one")
    names = [str(number).zfill(200) for number in range(20)]
    for name in names:
        await member(s, name, ONE)
    await listener(s, "two")
    await s.settle()
    assert presence(await member(s, "late", TWO)) == [(0, "present", *names)]


@pytest.mark.parametrize("how", ["crash", "abandon", "silence"])
@scene
async def test_a_new_process_at_another_listener_gets_what_its_elder_was_owed(s, jetstream, how):
    one, _ = await two_listeners(s)
    elder = await member(s, "M", ONE, backoff=1000, max_backoff=1000)
    await elder.send("its own")
    await say(one, numbers(3), 1)
    if how == "silence":
        s.network.connections[0].black_hole()
    else:
        await getattr(elder, how)()
    await say(one, numbers(3, 3))
    heir = await member(s, "M", TWO)
    await say(one, numbers(3, 6), 2)
    assert heir.texts == numbers(6, 3)


@scene
async def test_a_live_namesake_and_one_that_has_finished_leave_nothing(s, jetstream):
    one, _ = await two_listeners(s)
    async with ct.connect(f"A@{ONE}", name="M", network=s.network):
        await say(one, numbers(1), 1)
    await say(one, numbers(1, 1))
    first = await member(s, "M", ONE)
    await say(one, numbers(1, 2))
    second = await member(s, "M", TWO)
    await say(one, numbers(1, 3), 10)
    assert (first.texts, second.texts) == (["2", "3"], ["3"])


@scene
async def test_messages_beyond_the_largest_entry_go_in_parts(s, jetstream):
    jetstream.max_bytes = 1024
    one, two = await two_listeners(s)
    b, c, late = await member(s, "B", ONE), await member(s, "C", TWO), await member(s, "L", ONE)
    s.network.connections[2].black_hole()
    texts = ["x" * 928, "y\n" * 5000, *numbers(2000), "z" * 927, ""]
    await b.send_batch(texts)
    await c.send_batch(texts)
    await trio.sleep(5)
    assert b.texts == c.texts == texts
    assert heard(late) == heard(one) == heard(two)


@scene
async def test_a_slow_member_makes_speakers_wait_only_at_half_the_log(s, jetstream):
    _, two = await two_listeners(s, spool_bytes=1 << 20, buffer_bytes=10_000)
    slow = await member(s, "slow", ONE, read=False, buffer_bytes=10_000)
    texts = [text.zfill(1000) for text in numbers(2000)]
    s.nursery.start_soon(say, two, texts, 0.001)
    await trio.sleep(20)
    assert 400_000 < jetstream.bytes < 600_000
    slow.read_on()
    await trio.sleep(20)
    assert slow.texts == texts


@scene
async def test_a_stalled_member_is_told_how_much_has_gone_from_the_log(s, jetstream):
    _, two = await two_listeners(s, spool_bytes=1 << 20, buffer_bytes=10_000)
    stalled = await member(s, "stalled", ONE, read=False, buffer_bytes=10_000)
    for _ in range(200):
        await two.send(b"x" * 100_000)
    await two.flush()
    assert 30 <= now() <= 31
    stalled.read_on()
    await trio.sleep(5)
    [gap] = stalled.events(ct.Gap)
    assert len(stalled.texts) + gap.count == 200


@scene
async def test_history_is_of_the_whole_room_and_outlasts_its_listeners(s, jetstream):
    one = await listener(s, "one")
    await say(await member(s, "B", ONE), numbers(10), 1)
    await kill(one, jetstream.ways["one"])
    await listener(s, "two")
    late = await member(s, "L", TWO, history=3)
    assert [(each.text, each.said_at) for each in late.events(ct.Message)] == [
        ("7", 7),
        ("8", 8),
        ("9", 9),
    ]


@scene
async def test_the_lines_of_followed_files_keep_their_source(s, jetstream, tmp_path):
    _, two = await two_listeners(s)
    collector = await member(s, "collector", TWO)
    device = await member(s, "dev", ONE, guest=True, state=tmp_path)
    for source in ("a.log", None, "b.log", "a.log"):
        device.spool.add(b"line\n", source)
        await device.flush()
    await s.settle()
    for party in (collector, two):
        found = [(each.sender, each.source) for each in party.events(ct.Message)]
        assert found == [("dev", "a.log"), ("dev", None), ("dev", "b.log"), ("dev", "a.log")]


@scene
async def test_a_plain_member_speaks_and_hears(s, jetstream):
    one, _ = await two_listeners(s)
    c = await member(s, "C", TWO)
    plain = await s.client(wire.join("P"), wire.msg("from P"))
    await say(c, ["from C"])
    await say(one, ["from A"])
    assert heard(c) == [("P", "from P"), ("A", "from A")]
    assert plain.payloads(wire.MSG) == [b"C: from C", b"from A"]


@scene
async def test_finished_comes_behind_the_members_messages(s, jetstream):
    one = await listener(s, "one", read=False, buffer_bytes=1000)
    b = await member(s, "B", ONE)
    await say(b, ["x" * 600] * 5)
    await b.finish()
    one.read_on()
    await s.settle()
    kinds = [type(each) for each in one.events(ct.Message | ct.Finished)]
    assert kinds == [ct.Message] * 5 + [ct.Finished]
    assert len({each.peer for each in one.events(ct.Linked | ct.Message | ct.Finished)}) == 1


@scene
async def test_a_listeners_end_of_input_comes_behind_its_messages(s, jetstream):
    jetstream.ways["one"].delay = 0.1
    one = await listener(s, "one")
    b = await member(s, "B", ONE)
    await one.send_batch(numbers(3))
    await one.finish()
    assert [type(each) for each in b.events(ct.Message | ct.Finished)] == [ct.Message] * 3 + [
        ct.Finished
    ]


@scene
async def test_what_never_reached_jetstream_is_reported(s, jetstream):
    async def leave_during_an_outage():
        async with ct.listen(ONE, name="A", relay=True, nats="one", network=s.network) as one:
            jetstream.ways["one"].cut(stays_away=True)
            await one.send("never")

    with pytest.raises(ct.UnconfirmedError) as caught:
        await leave_during_an_outage()
    assert (caught.value.messages, now()) == ([b"never"], 10)


@scene
async def test_a_deleted_room_ends_its_listeners(s, jetstream):
    async def listen():
        async with ct.listen(ONE, name="A", relay=True, nats="one", network=s.network) as one:
            jetstream.delete()
            await one.wait_closed()

    with pytest.raises(ct.NatsError, match="deleted"):
        await listen()
    assert now() == 2


@scene
async def test_a_message_for_one_peer_is_refused(s, jetstream):
    one = await listener(s, "one")
    await member(s, "B", ONE)
    with pytest.raises(ValueError, match="for all alone"):
        await one.send("psst", to="B")
    await member(s, "unread", ONE, read=False)
    await say(one, ["for all"])
    assert one.take_back("unread") == []


@scene
async def test_a_gap_is_still_told_if_the_member_moves_before_it_has_heard(s, jetstream):
    one, two = await two_listeners(s, spool_bytes=1 << 20, buffer_bytes=10_000, stall=1)
    mover = await member(s, "M", BOTH, read=False, buffer_bytes=10_000)
    await say(two, ["x" * 100_000] * 200)
    jetstream.ways["one"].delay = 0.3
    mover.read_on()
    await trio.sleep(0.1)
    s.network.connections[0].black_hole()
    await trio.sleep(2.5)
    await kill(one, jetstream.ways["one"])
    await trio.sleep(10)
    assert len(mover.texts) + sum(gap.count for gap in mover.events(ct.Gap)) == 200


@scene
async def test_a_member_whose_place_was_never_stored_goes_back_to_where_it_joined(s, jetstream):
    one, two = await two_listeners(s)
    await say(two, ["before it came"])
    jetstream.ways["one"].cut(stays_away=True)
    mover = await member(s, "M", BOTH)
    await say(two, numbers(3))
    await one.crash()
    await trio.sleep(5)
    assert (mover.texts, mover.events(ct.Gap)) == (numbers(3), [])


@scene
async def test_a_listener_that_is_behind_winds_no_place_back(s, jetstream):
    _, two = await two_listeners(s)
    jetstream.ways["one"].delay = 0.2
    elder = await member(s, "M", TWO)
    await say(two, numbers(200), 0.001)
    await elder.abandon()
    heir = await member(s, "M", ONE)
    await say(two, ["new"], 10)
    assert heir.texts == ["new"]


@scene
async def test_a_member_that_has_moved_is_forgotten_where_it_was(s, jetstream):
    one, two = await two_listeners(s)
    mover = await member(s, "M", BOTH, network=(meter := Meter(s.network)))
    s.network.connections[0].black_hole()
    meter.unreachable = ONE
    await say(two, numbers(5), 1)
    assert (mover.texts, list(one.each_peer())) == (numbers(5), [])
    assert [each[1:] for each in presence(one)][-1] == ("joined", "M")


@scene
async def test_a_message_that_the_log_cannot_hold_is_a_gap_and_holds_nobody_up(s, jetstream):
    jetstream.max_bytes = 2 << 20
    one = await listener(s, "one", spool_bytes=1 << 20)
    b = await member(s, "B", ONE)
    await say(one, ["x" * 1_500_000, "next"], 2)
    assert (b.texts, [gap.count for gap in b.events(ct.Gap)]) == (["next"], [1])


@scene
async def test_a_log_that_has_lost_its_end_is_noticed_even_if_it_has_grown_again(s, jetstream):
    async def listen():
        async with ct.listen(ONE, name="A", relay=True, nats="one", network=s.network) as one:
            await say(one, numbers(3))
            jetstream.ways["one"].cut(stays_away=True)
            jetstream.lose_all_but(1)
            await say(await listener(s, "two"), numbers(5))
            jetstream.ways["one"].is_away = False
            await one.wait_closed()

    with pytest.raises(ct.NatsError, match="lost messages"):
        await listen()


@pytest.mark.parametrize(
    "url", ["nats://s3cr,et@host", "me:s3cr/et@host", "nats://s3cret:99999", ""]
)
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(ValueError, match="expected NATS servers") as caught:
        ct.Nats(url)
    assert "s3cr" not in f"{caught.value}{ct.Nats('NATS://s3cret@host,')}"


@scene
async def test_the_heir_of_an_heir_that_was_still_waiting_gets_it_all(s, jetstream):
    _, two = await two_listeners(s)
    await member(s, "M", ONE, backoff=1000, max_backoff=1000)
    s.network.connections[0].black_hole()
    await say(two, numbers(3))
    second = await member(s, "M", TWO)
    await say(two, numbers(3, 3))
    await second.abandon()
    third = await member(s, "M", TWO)
    await say(two, numbers(3, 6), 2)
    await third.abandon()
    fourth = await member(s, "M", ONE)
    await trio.sleep(10)
    assert (second.texts, third.texts, fourth.texts) == ([], numbers(9), [])


@scene
async def test_a_message_that_is_larger_than_the_shelf_is_read_again(s, jetstream):
    one = await listener(s, "one")
    away = await member(s, "M", ONE)
    await away.abandon()
    await say(one, [bytes(13 << 20), "short", bytes(13 << 20)])
    heir = await member(s, "M", ONE)
    await trio.sleep(1)
    assert list(map(len, heir.texts)) == [13 << 20, 5, 13 << 20]
