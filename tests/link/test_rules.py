"""Bounds and deadlines that ordinary traffic never reaches, each taken to its edge."""

import functools

import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.wire import frames, records
from chatterd_trio.wire.control import Greeting, Resume, Start
from chatterd_trio.wire.records import HEADER, of_lines
from scenes import ADDRESS, now, scene

MIB = 1 << 20


async def join(s, listener, name, **options):
    """A new connector, and the listener's peer for it."""
    party = await s.connector(name, **options)
    await s.settle()
    return party, listener.events(ct.Linked)[-1].peer


@pytest.mark.parametrize("excess", [0, 1])
@scene
async def test_a_peer_may_send_its_credit_and_not_a_byte_more(s, excess):
    a = await s.listener()
    peer = await s.client(
        wire.join("B"),
        Greeting(b"i" * 16, 3000).encode(),
        Resume(b"s" * 16, bytes(16), 1, 0, 0, 0, 0, 4096).encode(),
        Start(0, 0, 0, fresh=True).encode(),
    )
    credit = Resume.parse(peer.payloads(frames.RESUME)[0]).credit
    record = of_lines(b"x" * (credit - HEADER.size + excess))
    await peer.send(wire.frame(frames.DATA, record.header + record.body))
    reasons = [event.reason for event in a.events(ct.Disconnected)]
    assert (len(a.texts), reasons) == ((0, [ct.Reason.PROTOCOL_ERROR]) if excess else (1, []))


@scene
async def test_unfinished_messages_of_absent_peers_are_kept_only_up_to_a_buffer(s):
    a, senders = await s.listener(), []
    for name in "BCD":
        s.network.cut_next_after(5 * MIB)
        senders.append(await s.connector(name, backoff=1000, max_backoff=1000))
        await senders[-1].send(bytes(6 * MIB))
        await trio.sleep(5)
    s.network.rate = MIB
    seconds = []
    for sender in senders:
        start = now()
        sender.redial_now()
        await sender.flush()
        seconds.append(round(now() - start))
    assert seconds == [1, 1, 6]
    assert [len(message.data) for message in a.events(ct.Message)] == [6 * MIB] * 3


@scene
async def test_time_in_which_a_peer_was_owed_nothing_is_no_stall(s):
    a = await s.listener(buffer_bytes=20_000, stall=2)
    await join(s, a, "Q")
    await join(s, a, "S")
    await trio.sleep(100)
    s.network.connections[-1].black_hole()
    for _ in range(40):
        await a.send(bytes(1000))
    await s.settle()
    assert a.times(ct.Dropped) == [102]


@scene
async def test_peers_that_said_goodbye_give_way_at_the_joint_bound_before_a_slow_one(s):
    a = await s.listener(buffer_bytes=80_000)
    _, to_slow = await join(s, a, "slow", read=False)
    await a.send(bytes(80_000), to=to_slow)
    for number in range(7):
        party, peer = await join(s, a, f"stopped {number}", read=False)
        await a.send(bytes(80_000), to=peer)
        await party.abandon()
    quick, to_quick = await join(s, a, "quick")
    start = now()
    await a.send(bytes(50_000), to=to_quick)
    await s.settle()
    assert (now(), len(quick.texts)) == (start, 1)
    assert [event.reason for event in a.events(ct.Dropped)] == [ct.DropReason.LEFT]


@scene
async def test_a_newcomer_has_no_claim_to_the_turns_that_it_never_took(s):
    a = await s.listener()
    veteran, _ = await join(s, a, "veteran")
    await veteran.send_batch([bytes(100_000)] * 40)
    await veteran.flush()
    a.pause()
    newcomer, _ = await join(s, a, "newcomer")
    await newcomer.send_batch([bytes(100_000)] * 30)
    await s.settle()
    await veteran.send("line")
    await s.settle()
    assert a.statistics().messages_received == 71
    a.read_on()
    await newcomer.flush()
    assert a.texts.index("line") < 45


@scene
async def test_one_confirmation_lets_all_senders_go_on_that_then_fit(s):
    a, b = await s.listener(read=False), await s.connector(buffer_bytes=20_000)
    await b.send(bytes(20_000))
    for _ in range(20):
        s.nursery.start_soon(b.send, "small")
    await s.settle()
    assert b.statistics().messages_sent == 1
    while not isinstance(await a.receive(), ct.Message):
        pass
    a.confirm()
    await s.settle()
    assert b.statistics().messages_sent == 21


@scene
async def test_a_send_at_the_joint_bound_goes_on_when_another_peer_confirms(s):
    a = await s.listener(buffer_bytes=80_000)
    for number in range(8):
        slow, peer = await join(s, a, f"slow {number}", read=False)
        await a.send(bytes(80_000), to=peer)
    quick, to_quick = await join(s, a, "quick")
    s.nursery.start_soon(lambda: a.send(bytes(50_000), to=to_quick))
    await trio.sleep(1)
    slow.read_on()
    await trio.sleep(60)
    assert (quick.times(ct.Message), a.events(ct.Dropped)) == ([1], [])


@scene
async def test_a_loop_that_always_wakes_late_still_declares_a_silent_peer_dead(s):
    a = await s.listener()
    await s.client(wire.join("P"), wire.ping())
    for _ in range(2):
        assert a.events(ct.Disconnected) == []
        trio.lowlevel.current_clock().jump(4)
        await s.settle()
    assert a.times(ct.Disconnected) == [8]


@scene
async def test_lost_messages_are_kept_up_to_a_bound_and_counted_beyond_it(s):
    a = await s.listener(buffer_bytes=1000)
    async with ct.connect(f"A@{ADDRESS}", name="B", network=s.network):
        await s.settle()
    await s.settle()
    for _ in range(20):
        await a.send(bytes(MIB), to=a.events(ct.Linked)[0].peer)
    with pytest.raises(ct.UnconfirmedError) as caught:
        await a.flush()
    assert (len(caught.value.messages), caught.value.omitted) == (17, 3)


async def send_many(party, count, **options):
    for _ in range(count):
        await party.send(bytes(1000), **options)


@scene
async def test_a_peer_that_is_dropped_before_it_resumes_holds_nobody_up(s):
    a, quick = await s.listener(buffer_bytes=20_000, stall=3), await s.connector("Q")
    late = await s.client(wire.join("P"))
    await late.send(Greeting(b"i" * 16, 3000).encode())
    late.keep_pinging()
    await send_many(a, 50)
    resume = Resume(b"s" * 16, b"e" * 16, 1, 0, 0, 0, 0, 4096)
    await late.send(resume.encode(), wire.frame(frames.BYE))
    await send_many(a, 100)
    await a.flush()
    assert (len(quick.texts), now()) == (150, 3)


@scene
async def test_every_flush_that_waits_for_a_lost_message_raises(s):
    a, b, raised = await s.listener(), await s.connector(read=False), []
    await s.settle()

    async def send_and_flush(text):
        await a.send(text, to=a.events(ct.Linked)[0].peer)
        with pytest.raises(ct.UnconfirmedError) as error:
            await a.flush()
        raised.append(text.encode() in error.value.messages)

    for text in ("one", "two"):
        s.nursery.start_soon(send_and_flush, text)
    await s.settle()
    await b.abandon()
    await s.settle()
    await a.flush()
    assert raised == [True, True]


@scene
async def test_copies_for_a_succeeded_peer_are_bounded(s):
    a = await s.listener(buffer_bytes=20_000)
    old = await s.connector(backoff=100, max_backoff=100)
    await s.settle()
    s.network.cut()
    await s.settle()
    new = await s.connector()
    await s.settle()
    for _ in range(100):
        await send_many(a, 1, to=a.events(ct.Linked)[0].peer)
        await a.flush()
    await trio.sleep(200)
    assert (len(new.texts), old.texts, old.events(ct.Gap)[0].count) == (100, [], 100)


@scene
async def test_a_busy_room_gives_its_listener_a_turn(s):
    a = await s.listener(relay=True, buffer_bytes=100_000)
    hose, _ = await s.connector("B"), await s.connector("C")
    await s.settle()
    s.network.connections[1].rate = 200_000
    s.nursery.start_soon(send_many, hose, 5000)
    await trio.sleep(2)
    await a.send("host")
    assert now() < 3


@scene
async def test_a_plain_newcomer_ends_the_hold_of_a_lone_stalled_peer(s):
    a = await s.listener(buffer_bytes=20_000, stall=3)
    await s.connector("S", read=False)
    quick = await s.connector("Q")
    await s.settle()
    s.nursery.start_soon(send_many, a, 200)
    await trio.sleep(1)
    await quick.finish()
    await quick.abandon()
    await trio.sleep(10)
    plain = await s.client(wire.join("P"))
    plain.keep_pinging()
    await trio.sleep(2)
    assert a.statistics().messages_sent == 200


@scene
async def test_a_small_send_does_not_wait_behind_large_ones_at_the_joint_bound(s):
    a, b = await s.listener(buffer_bytes=80_000), await s.connector("B", read=False)
    for number in range(8):
        await s.connector(str(number), read=False)
    await s.settle()
    peers = {event.peer.name: event.peer for event in a.events(ct.Linked)}
    await a.send(bytes(9700), to=(to_b := peers.pop("B")))
    for peer in peers.values():
        await a.send(bytes(80_000), to=peer)
    await s.settle()
    for size in (50_000, 50_000, 50_000, 500):
        s.nursery.start_soon(functools.partial(a.send, bytes(size), to=to_b))
        await s.settle()
    b.read_on()
    await trio.sleep(1)
    assert list(map(len, b.texts)) == [9700, 500]


@pytest.mark.parametrize("kind", ["greeted", "credited", "presence"])
@scene
async def test_peers_that_come_and_go_cannot_fill_memory(s, monkeypatch, kind):
    monkeypatch.setattr("chatterd_trio.core.incoming._MAX_OVERFILL", 10_000)
    monkeypatch.setattr("chatterd_trio.core.pool._MIN_UNIT", 10_000)
    monkeypatch.setattr("chatterd_trio.core.room._MAX_CHANGES", 10)
    monkeypatch.setattr("chatterd_trio.core.room.AHEAD_OF_USER", 0)
    a = await s.listener(read=False, buffer_bytes=10_000, relay=kind == "presence")
    record = records.of_lines(bytes(3000))
    for number in range(40):
        greeting = Greeting(number.to_bytes(16), 3000).encode()
        resume = Resume(b"s" * 16, bytes(16), 1, 0, 0, 0, 0, 4096).encode()
        data = wire.frame(frames.DATA, record.header + record.body)
        words = {
            "greeted": [greeting, wire.msg(bytes(3000))],
            "credited": [greeting, resume, Start(0, 0, 0, True).encode(), data],
            "presence": [wire.ping()],
        }
        await s.client(wire.join("P"), *words[kind], b"not a frame")
    a.read_on()
    await s.settle()
    assert 0 < len(a.events(ct.Linked)) < 15


@scene
async def test_a_sender_is_not_kept_waiting_for_what_it_sent_long_ago(s):
    a, b = await s.pair()
    await b.send(bytes(4 << 20))
    await b.flush()
    a.pause()
    newcomer = await s.connector("C")
    await newcomer.send_batch([bytes(300_000)] * 10)
    await s.settle()
    await b.send("line")
    await s.settle()
    a.read_on()
    await s.settle()
    assert a.texts.index("line") <= 2


@scene
async def test_a_peer_that_spoke_before_its_resume_is_not_owed_its_own_words(s):
    a = await s.listener(relay=True)
    late = await s.client(wire.join("P"), Greeting(b"i" * 16, 3000).encode(), wire.msg("early"))
    await late.send(Resume(b"s" * 16, b"e" * 16, 1, 0, 0, 0, 0, 4096).encode())
    assert (a.texts, a.statistics().peers[0].unconfirmed_messages) == (["early"], 0)
