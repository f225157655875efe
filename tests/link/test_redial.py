import itertools
import random

import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.testing import FakeClocks
from scenes import ADDRESS, scene


def contract_delays(seed=1):
    rng, window = random.Random(seed), 200
    while True:
        yield (window // 2 + rng.randint(0, window // 2)) / 1000
        window = min(window * 2, 5000)


def delays(party):
    return [event.delay for event in party.events(ct.Reconnecting)]


def is_one_growing_backoff(party):
    seen = delays(party)
    return len(seen) > 6 and seen == list(itertools.islice(contract_delays(), len(seen)))


@scene
async def test_an_hour_of_outage_to_the_millisecond(s):
    b = await s.connector()
    await b.send("kept")
    await trio.sleep(3600)
    a = await s.listener()
    await trio.sleep(5)
    assert is_one_growing_backoff(b)
    dials = [round(time, 6) for time in itertools.accumulate(delays(b), initial=0)]
    assert b.times(ct.Reconnecting) + b.times(ct.Linked) == dials
    assert dials[-2] < 3600 < dials[-1]
    assert a.texts == ["kept"]


@scene
async def test_a_link_resets_the_backoff(s):
    b = await s.connector()
    await trio.sleep(20)
    a = await s.listener()
    await trio.sleep(6)
    await a.crash()
    before = len(delays(b))
    await trio.sleep(4)
    assert 0.1 <= delays(b)[before] <= 0.2
    assert b.times(ct.Reconnecting)[before] == b.times(ct.Disconnected)[0]


async def close_at_once(stream):
    pass


async def never_join(stream):
    await trio.sleep(60)


async def echo(stream):
    async for data in stream:
        await stream.send_all(data)


@pytest.mark.parametrize("segment", [1, 1000])
@pytest.mark.parametrize("behaviour", [close_at_once, never_join, echo])
@scene
async def test_what_is_not_a_peer_never_links_and_the_backoff_grows(s, behaviour, segment):
    s.network.segment = segment
    await s.server(behaviour)
    b = await s.connector()
    await trio.sleep(60)
    assert is_one_growing_backoff(b)
    assert b.events(ct.Linked) == []


@scene
async def test_a_peer_may_have_our_own_name(s):
    a, b = await s.listener("A"), await s.connector("A")
    await s.settle()
    assert a.times(ct.Linked) == b.times(ct.Linked) == [0]


@scene
async def test_a_hanging_dial_fails_after_one_timeout(s):
    s.network.black_hole()
    b = await s.connector()
    await trio.sleep(4)
    assert (b.times(ct.DialFailed), b.events(ct.DialFailed)) == (
        [3],
        [ct.DialFailed("no answer within 3s", address=ADDRESS)],
    )


@scene
async def test_one_deadline_covers_the_dial_and_the_join(s):
    s.network.delay = 1
    await s.server(never_join)
    b = await s.connector()
    await trio.sleep(4)
    assert b.times(ct.DialFailed) == [3]


@scene
async def test_failed_dials_that_nobody_reads_of_take_bounded_memory(s):
    b = await s.connector(read=False, backoff=0.002, max_backoff=0.002)
    await trio.sleep(6)
    dials = b.statistics().reconnects
    assert dials > 3000
    assert b.statistics().events_discarded == 1 + 2 * dials - 4096


@pytest.mark.parametrize(("fast", "noticed"), [(False, 3), (True, 0.5)])
@scene
async def test_fast_redial_does_not_wait_out_a_reset(s, fast, noticed):
    a, b = await s.listener(), await s.connector(fast_redial=fast)
    await trio.sleep(0.5)
    s.network.cut()
    await b.send("again")
    await trio.sleep(5)
    assert b.times(ct.Disconnected) == [noticed]
    assert a.times(ct.Message) == [round(noticed + delays(b)[0], 6)]


@scene
async def test_giving_up_counts_from_the_loss_of_the_link(s):
    a, b = await s.listener(), await s.connector(give_up=10)
    await trio.sleep(20.5)
    await a.crash()
    await b.send("never")
    with pytest.raises(ct.UnconfirmedError) as error:
        await b.flush()
    await s.settle()
    assert (b.times(ct.GaveUp), error.value.messages) == ([33], [b"never"])
    with pytest.raises(trio.ClosedResourceError):
        await b.send("more")


@pytest.mark.parametrize("cause", ["asked", "suspend"])
@scene
async def test_a_backoff_wait_can_end_early(s, cause):
    clocks = FakeClocks()
    b = await s.connector(backoff=100, max_backoff=100, clocks=clocks)
    await trio.sleep(1.5)
    await s.listener()
    assert b.statistics().next_dial_in == pytest.approx(delays(b)[0] - 1.5)
    b.redial_now() if cause == "asked" else clocks.suspend(1)
    await trio.sleep(1)
    assert b.times(ct.Linked) == [1.5]


@scene
async def test_the_message_is_sent_on_each_link(s):
    a, b = await s.listener(message="hi B"), await s.connector(message="hi A", fast_redial=True)
    await trio.sleep(0.5)
    s.network.cut()
    plain = await s.client(wire.join("P"))
    await trio.sleep(0.5)
    assert (a.texts, b.texts) == (["hi A"] * 2, ["hi B"] * 2)
    assert (plain.times(wire.MSG), plain.payloads(wire.MSG)) == ([0.5], [b"hi B"])


@scene
async def test_peeking_sees_the_join_and_takes_no_message(s):
    a = await s.listener()
    await a.send("for a real peer")
    assert await ct.peek(f"A@{ADDRESS}", network=s.network) == "A"
    b = await s.connector()
    await trio.sleep(5)
    assert [type(event) for _, event in a.log] == [ct.Listening, ct.Linked]
    assert b.texts == ["for a real peer"]
