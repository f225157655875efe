"""Bounds and deadlines that ordinary traffic never reaches, each taken to its edge."""

import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.wire import frames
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
