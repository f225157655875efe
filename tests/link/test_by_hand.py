"""With confirm="manual", only the message or the batch confirms."""

import random
import threading

import pytest

import chatterd_trio as ct
from chatterd_trio import blocking
from scenes import scene


def unconfirmed(party):
    return party.statistics().unconfirmed_messages


@pytest.mark.parametrize("seed", range(5))
@scene
async def test_in_any_order_a_sender_hears_of_all_before_the_first_gap(s, seed):
    a, b = await s.listener(confirm="manual"), await s.connector()
    for size in (1, 7, 12):
        await b.send_batch(["x"] * size)
        await s.settle()
    messages, order = a.events(ct.Message), random.Random(seed).sample(range(20), 20)
    for step, index in enumerate(order):
        assert unconfirmed(b) == 20 - min(order[step:])
        messages[index].confirm()
        messages[index].confirm()
        await s.settle()
    assert unconfirmed(b) == 0


@scene
async def test_one_peers_unconfirmed_message_holds_up_no_other(s):
    a = await s.listener(confirm="manual")
    b, c = await s.connector("B"), await s.connector("C")
    for party in (b, c):
        await party.send("x")
        await s.settle()
    a.events(ct.Message)[1].confirm()
    await c.flush()
    assert unconfirmed(b) == 1


@scene
async def test_a_batch_behind_single_messages_confirms_only_its_own(s):
    a, b = await s.listener(confirm="manual", read=False), await s.connector()
    await b.send_batch("123".replace("", " ").split())
    first = [await a.receive() for _ in range(3)][-1]
    [batch] = await a.receive_batch()
    batch.confirm()
    await s.settle()
    assert (batch.messages, unconfirmed(b)) == ([b"2", b"3"], 3)
    first.confirm()
    await b.flush()


@scene
async def test_without_the_option_a_message_can_be_confirmed_early(s):
    a, b = await s.listener(read=False), await s.connector()
    await b.send("x")
    (await anext(a.messages())).confirm()
    await b.flush()
    assert unconfirmed(b) == 0


def test_another_thread_may_confirm():
    with (
        blocking.listen("127.0.0.1:0", name="A", confirm="manual") as hub,
        blocking.connect(f"A@{hub.address}", name="B") as link,
    ):
        link.send_batch(["1", "2"])
        messages = [hub.receive(timeout=10) for _ in range(4)][2:]
        with pytest.raises(TimeoutError):
            link.flush(timeout=0.1)
        for message in messages:
            threading.Thread(target=message.confirm).start()
        link.flush(timeout=10)
