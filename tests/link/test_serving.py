"""`messages` and `serve`."""

import contextvars
import pickle

import pytest
import trio

import chatterd_trio as ct
from scenes import now, scene


def unconfirmed(party):
    return party.statistics().unconfirmed_messages


async def take_seconds(message):
    await trio.sleep(float(message.text))


async def idle_pair(s, **options):
    """Nothing reads from the listener."""
    return await s.listener(read=False, **options), await s.connector()


@scene
async def test_messages_skips_notices_and_confirms_like_iteration(s):
    a, b = await idle_pair(s)
    await b.send_batch(["x", "z"])
    messages = a.messages()
    first, second = await anext(messages), await anext(messages)
    await s.settle()
    assert (first.text, second.text, unconfirmed(b)) == ("x", "z", 1)
    assert pickle.loads(pickle.dumps(first)).id == first.id


@pytest.mark.parametrize("way", ["messages", "serve"])
@scene
async def test_a_gap_and_a_give_up_are_raised(s, way):
    a, b = await s.listener(keep_absent=5), await s.connector(read=False, give_up=100)
    heard = []

    async def keep(message):
        heard.append(message.text)

    async def read():
        if way == "serve":
            await b.serve(keep)
        async for message in b.messages():
            await keep(message)

    await s.settle()
    s.network.black_hole()
    await a.send("lost", to="B")
    await trio.sleep(20)
    s.network.heal()
    with pytest.raises(ct.GapError, match="missed 1 messages from A"):
        await read()
    await a.send("next", to="B")
    await s.settle()
    await a.crash()
    with pytest.raises(ct.GaveUpError):
        await read()
    assert heard == ["next"]


@pytest.mark.parametrize("way", ["messages", "serve"])
async def test_a_drop_that_was_skipped_is_raised_on_leaving(memory_network, way):
    async def skip_notices():
        async with ct.listen("hub:1", name="A", keep_absent=5, network=memory_network) as hub:
            await hub.send("lost", to="nobody")
            with trio.move_on_after(10):
                await (hub.serve(trio.sleep) if way == "serve" else anext(hub.messages()))

    with pytest.raises(ct.UnconfirmedError) as caught:
        await skip_notices()
    assert caught.value.messages == [b"lost"]


@pytest.mark.parametrize("confirm", ["auto", "manual"])
@pytest.mark.parametrize(("concurrency", "seconds"), [(1, 12), (5, 3), (1000, 1)])
@scene
async def test_a_message_is_confirmed_when_its_handler_returns(s, confirm, concurrency, seconds):
    a, b = await idle_pair(s, confirm=confirm)
    s.nursery.start_soon(a.serve, take_seconds, concurrency)
    await b.send_batch(["1"] * 12)
    await b.flush()
    assert now() == seconds


@scene
async def test_a_slow_handler_holds_up_no_other_peer(s):
    (a, b), c = await idle_pair(s), await s.connector("C")
    s.nursery.start_soon(a.serve, take_seconds, 2)
    await b.send("100")
    await s.settle()
    await c.send_batch(["1", "1"])
    await c.flush()
    assert (now(), unconfirmed(b)) == (2, 1)


@pytest.mark.parametrize("how", ["raises", "is cancelled"])
@scene
async def test_a_message_whose_handler_does_not_return_stays_and_comes_next(s, how):
    a, b = await idle_pair(s)

    async def handler(message):
        await trio.sleep({"slow": 1 if how == "raises" else 9}.get(message.text, 0))
        if message.text == "slow":
            raise KeyError

    await b.send_batch(["first", "slow", "last"])
    with pytest.raises(KeyError if how == "raises" else trio.TooSlowError), trio.fail_after(2):
        await a.serve(handler, 2)
    await b.send("later")
    await s.settle()
    assert unconfirmed(b) == 3
    assert [(await a.receive()).text for _ in range(2)] == ["slow", "later"]
    a.confirm()
    await b.flush()


@scene
async def test_serving_goes_on_behind_what_was_received_and_ends_with_the_endpoint(s):
    a, b = await idle_pair(s, once=True)
    await b.send_batch(["1", "2", "3"])
    seen, variable = [(await anext(a.messages())).text], contextvars.ContextVar("variable")

    async def handler(message):
        seen.append(message.text + variable.get())
        with pytest.raises(trio.BusyResourceError):
            await a.receive()

    async def finish():
        await b.finish()
        await b.abandon()

    variable.set("!")
    s.nursery.start_soon(finish)
    await a.serve(handler, on_notice=lambda notice: seen.append(type(notice)))
    assert seen == ["1", "2!", "3!", ct.Finished, ct.Disconnected]


@scene
async def test_mistakes_are_named(s):
    a, _ = await s.pair()
    with pytest.raises(ValueError, match="concurrency"):
        await a.serve(trio.sleep, 0)
    with pytest.raises(TypeError, match="function"):
        await a.serve(None)
    with pytest.raises(trio.BusyResourceError):
        await a.serve(trio.sleep)


@scene
async def test_a_plain_function_is_no_handler(s):
    a, b = await s.listener(read=False), await s.connector()
    await b.send("x")
    with pytest.raises(TypeError, match="must be an async function"):
        await a.serve(lambda message: None)
