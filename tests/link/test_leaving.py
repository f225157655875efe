"""However a block is left, a message that was accepted is delivered or reported."""

import contextlib
import logging
import pickle
import sys

import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.wire import frames
from chatterd_trio.wire.control import Greeting
from scenes import ADDRESS, now, scene

PEER = f"A@{ADDRESS}"


async def send_until_refused(link, accepted):
    with contextlib.suppress(trio.ClosedResourceError):
        while True:
            await link.send(text := str(len(accepted)))
            accepted.append(text)
            if len(accepted) % 100 == 0:
                await trio.sleep(0.001)


@pytest.mark.parametrize("how", ["leaving", "finish"])
@scene
async def test_a_send_beside_the_end_either_raises_or_arrives_before_it(s, how):
    s.network.delay = 0.01
    a, accepted = await s.listener(), []
    async with ct.connect(PEER, name="B", network=s.network, buffer_bytes=5000) as link:
        s.nursery.start_soon(send_until_refused, link, accepted)
        await trio.sleep(0.2)
        if how == "finish":
            await link.finish()
    await trio.sleep(1)
    assert len(accepted) > 1000
    assert a.texts == accepted
    assert [type(event) for _, event in a.log[-3:]] == [ct.Message, ct.Finished, ct.Disconnected]


@pytest.mark.parametrize("code", [0, None])
@scene
async def test_a_clean_exit_is_a_normal_leaving(s, code):
    async def program():
        async with ct.connect(PEER, name="B", network=s.network) as link:
            for number in range(1000):
                await link.send(str(number))
            sys.exit(code)

    async def come_late():
        await trio.sleep(5)
        late.append(await s.listener())

    late = []
    s.nursery.start_soon(come_late)
    with pytest.raises(SystemExit):
        await program()
    await s.settle()
    assert (len(late[0].texts), len(late[0].events(ct.Finished))) == (1000, 1)


@pytest.mark.parametrize("error", [KeyError(), SystemExit(3), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("is_read", [True, False])
@scene
async def test_another_exception_gets_a_brief_flush_and_a_note(s, error, is_read):
    error = type(error)(*error.args)

    async def program():
        async with ct.connect(PEER, name="B", network=s.network) as link:
            await link.send_batch(["1", "2", "3"])
            raise error

    a = await s.listener(read=is_read)
    with pytest.raises(type(error)):
        await program()
    await s.settle()
    assert (len(a.texts), a.events(ct.Finished), now()) == ((3, [], 0) if is_read else (0, [], 1))
    notes = [] if is_read else ["chatterd-trio: 3 of the messages sent were not confirmed"]
    assert getattr(error, "__notes__", []) == notes


@pytest.mark.parametrize(("cancelled_in", "left"), [("handling", 2), ("asking", 1)])
@scene
async def test_leaving_confirms_nothing(s, cancelled_in, left):
    a = await s.listener()
    await a.send_batch(["1", "2", "3"])
    async with ct.connect(PEER, name="B", network=s.network) as link:
        with trio.CancelScope() as scope:
            async for event in link:
                if isinstance(event, ct.Message) and event.text == "2":
                    scope.cancel()
                    if cancelled_in == "handling":
                        await trio.sleep(1)
    await s.settle()
    assert a.statistics().unconfirmed_messages == left


@scene
async def test_a_send_to_a_slow_peer_waits_and_holds_up_nobody_else(s):
    a, slow, quick = await s.listener(), await s.connector("S"), await s.connector("Q")
    await s.settle()
    peers = {event.peer.name: event.peer for event in a.events(ct.Linked)}
    slow.pause()

    async def send_twenty():
        for number in range(20):
            await a.send(bytes([number]) * (1 << 20), to=peers["S"])

    s.nursery.start_soon(send_twenty)
    await trio.sleep(600)
    await a.send(bytes(1 << 20), to=peers["Q"])
    await a.send("to all")
    await s.settle()
    assert (len(quick.texts), now(), a.statistics().messages_sent) == (2, 600, 10)
    slow.read_on()
    await trio.sleep(1)
    await a.flush()
    got = [message.data[0] for message in slow.events(ct.Message) if message.text != "to all"]
    assert (got, a.events(ct.Dropped)) == (list(range(20)), [])


@scene
async def test_messages_for_single_peers_have_a_joint_bound_that_small_ones_pass(s):
    a, quick = await s.listener(buffer_bytes=100_000), await s.connector("Q")
    for number in range(20):
        await s.connector(str(number), read=False)
    await s.settle()
    peers = {event.peer.name: event.peer for event in a.events(ct.Linked)}
    to_quick = peers.pop("Q")
    for peer in peers.values():
        with contextlib.suppress(trio.WouldBlock):
            while True:
                a.send_nowait(bytes(20_000), to=peer)
    assert 780_000 < a.statistics().unconfirmed_bytes < 840_000
    await a.send("small", to=to_quick)
    assert now() == 0
    await a.send(bytes(50_000), to=to_quick)
    await s.settle()
    assert (now(), len(quick.texts), len(a.events(ct.Dropped))) == (30, 2, 1)


@scene
async def test_the_error_has_all_that_was_not_confirmed_by_peer(s):
    async def program():
        async with ct.listen(ADDRESS, name="A", network=s.network) as hub:
            for name in "BC":
                await s.connector(name, read=False)
                while not isinstance(event := await hub.receive(), ct.Linked):
                    pass
                await hub.send_batch([name * (1 << 20)] * 20, to=event.peer)
            await hub.send("to all")

    with pytest.raises(ct.UnconfirmedError) as caught:
        await program()
    error = caught.value
    counts = {peer and peer.name: len(messages) for peer, messages in error.by_peer.items()}
    assert (counts, len(error.messages)) == ({None: 1, "B": 20, "C": 20}, 41)
    assert len(repr(error)) < 200
    assert pickle.loads(pickle.dumps(error)).messages == error.messages


@scene
async def test_the_chat_of_others_does_not_prolong_the_wait_for_an_absent_peer(s):
    async def chat(member):
        while True:
            await member.send("still here")
            await trio.sleep(1)

    async def read(hub):
        async for _ in hub:
            pass

    async def program():
        async with ct.listen(ADDRESS, name="A", relay=True, network=s.network) as hub:
            absent = await s.connector("X")
            while not isinstance(event := await hub.receive(), ct.Linked):
                pass
            await absent.crash()
            await hub.send("owed", to=event.peer)
            s.nursery.start_soon(read, hub)
            for name in "BC":
                s.nursery.start_soon(chat, await s.connector(name))
            await trio.sleep(5)

    with pytest.raises(ct.UnconfirmedError):
        await program()
    assert now() == 15


@scene
async def test_an_end_of_input_that_nobody_confirmed_raises(s):
    b = await s.connector(give_up=5)
    with pytest.raises(ct.UnconfirmedError, match="end of its input"):
        await b.finish()


@scene
async def test_a_listener_that_restarts_after_the_end_hears_it_too(s):
    a, b = await s.pair()
    await b.send("all")
    await b.finish()
    await a.crash()
    again = await s.listener()
    await trio.sleep(5)
    assert [type(event) for _, event in again.log[1:]] == [ct.Linked, ct.Midstream, ct.Finished]


@scene
async def test_a_listener_that_leaves_ends_the_stream_of_a_once_connector(s):
    b = await s.connector(once=True)
    async with ct.listen(ADDRESS, name="A", network=s.network) as hub:
        await hub.send("all")
    await b.wait_closed()
    assert (b.texts, len(b.events(ct.Finished)), b.events(ct.Incomplete)) == (["all"], 1, [])


@scene
async def test_a_shipper_keeps_its_lines_when_a_once_listener_cannot_take_the_rest(s):
    a, b = await s.pair()
    await b.send("first")
    await b.flush()
    await a.crash()
    await b.send("second")
    once = await s.listener(once=True)
    await once.wait_closed()
    await once.crash()
    again = await s.listener()
    await b.flush()
    assert (once.texts, again.texts, len(b.events(ct.Incomplete))) == ([], ["second"], 1)


@scene
async def test_a_refusal_behind_a_lone_join_resets_neither_backoff_nor_patience(s):
    async def full_listener(stream):
        await stream.send_all(wire.join("A"))
        await trio.sleep(0.01)
        await stream.send_all(Greeting(bytes(16), 3000).encode() + wire.frame(frames.REFUSE, b"no"))
        await trio.sleep(1)

    await s.server(full_listener)
    b = await s.connector(give_up=30)
    await trio.sleep(60)
    assert b.times(ct.GaveUp) == [30]
    assert b.events(ct.Reconnecting)[-1].delay >= 2.5


@pytest.mark.parametrize("logger", ["", "chatterd_trio"])
@scene
async def test_a_log_handler_that_sends_over_the_link_gets_no_feedback(s, logger, caplog):
    class Shipper(logging.Handler):
        def emit(self, record):
            b.send_nowait(record.getMessage())

    caplog.set_level(logging.DEBUG, logger)
    a, b = await s.pair()
    logging.root.addHandler(handler := Shipper())
    try:
        logging.warning("one")
        await trio.sleep(10)
    finally:
        logging.root.removeHandler(handler)
    assert (a.texts, "PING" in caplog.text) == (["one"], bool(logger))


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *[("buffer_bytes", value) for value in (1e6, "1M", True, 0)],
        *[(option, None) for option in ("timeout", "heartbeat", "linger", "network")],
        *[("max_peers", 1.5), ("stall", "30"), ("message", b"hi"), ("name", None)],
    ],
)
def test_an_option_of_the_wrong_type_fails_at_the_call(option, value):
    with pytest.raises(ValueError, match=option):
        ct.listen(ADDRESS, **{"name": "A", option: value})


@pytest.mark.parametrize("how", ["finish", "leaving"])
@scene
async def test_a_plain_peer_that_is_cut_off_at_the_very_end_has_not_got_everything(s, how):
    async def v3(stream):
        await stream.send_all(wire.join("A") + wire.ping())
        await trio.sleep(0.1)
        s.network.cut()

    async def program():
        async with ct.connect(PEER, name="B", network=s.network) as link:
            await link.send("in the kernel")
            if how == "finish":
                await link.finish()

    await s.server(v3)
    with pytest.raises(ct.UnconfirmedError, match="end of its input"):
        await program()
