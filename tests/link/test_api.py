import pytest
import trio

import chatterd_trio as ct
from scenes import ADDRESS, now, scene

PEER = f"A@{ADDRESS}"


@scene
async def test_leaving_the_block_flushes_and_ends_the_input(s):
    a = await s.listener()
    async with ct.connect(PEER, name="B", network=s.network) as link:
        await link.send("text")
        await link.send(bytearray(b"\0\n\xff"))
    await s.settle()
    assert [message.data for message in a.events(ct.Message)] == [b"text", b"\0\n\xff"]
    assert [type(event) for _, event in a.log[-2:]] == [ct.Finished, ct.Disconnected]
    assert (a.events(ct.Disconnected)[0].reason, now()) == (ct.Reason.FINISHED, 0)


@pytest.mark.parametrize(
    "role", [lambda **o: ct.connect(PEER, **o), lambda **o: ct.listen(ADDRESS, **o)]
)
@scene
async def test_leaving_with_no_peer_raises_with_what_is_unconfirmed(s, role):
    with pytest.raises(ct.UnconfirmedError, match="2 of") as error:
        async with role(name="B", network=s.network) as endpoint:
            await endpoint.send_batch(["one", b"two"])
    assert (error.value.messages, now()) == ([b"one", b"two"], 10)


@scene
async def test_leaving_waits_for_as_long_as_there_is_progress(s):
    a = await s.listener(read=False)

    async def read_slowly():
        async for event in a.endpoint:
            await trio.sleep(9 * isinstance(event, ct.Message))

    s.nursery.start_soon(read_slowly)
    async with ct.connect(PEER, name="B", network=s.network) as link:
        await link.send_batch("12345".replace("", " ").split())
    assert now() == 45


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("cancelled", [False, True])
@scene
async def test_the_users_exception_comes_out_as_itself_and_confirms_nothing(s, kind, cancelled):
    a = await s.listener()
    await a.send("poison")

    async def fail():
        with trio.CancelScope() as scope:
            async with ct.connect(PEER, name="B", network=s.network) as link:
                async for event in link:
                    if isinstance(event, ct.Message):
                        if cancelled:
                            scope.cancel()
                        raise kind

    with pytest.raises(kind):
        await fail()
    await s.settle()
    assert a.statistics().unconfirmed_messages == 1


@scene
async def test_cancelled_calls_send_and_take_nothing(s):
    a, b = await s.listener(read=False), await s.connector(buffer_bytes=10)
    for send in (b.send, b.send_lines, lambda data: b.send_batch([data])):
        with trio.CancelScope(deadline=0):
            await send(b"cancelled at once")
    await b.send("fills the buffer")
    with trio.move_on_after(1):
        await b.send("cancelled while waiting")
    for receive in (a.receive, a.receive_batch):
        with trio.CancelScope(deadline=0):
            await receive()
    a.read_on()
    await b.send("last")
    await b.flush()
    assert a.texts == ["fills the buffer", "last"]
    assert type(a.log[0][1]) is ct.Listening


@scene
async def test_a_loop_that_only_sends_lets_other_tasks_run(s):
    a, b = await s.pair()
    for _ in range(10_000):
        await b.send(b"")
    assert a.statistics().messages_received > 0


@scene
async def test_the_size_limit_is_16_mib(s):
    a, b = await s.pair()
    largest = b"\n" * ct.MAX_MESSAGE
    for send in (b.send, lambda data: b.send_batch([b"", data])):
        with pytest.raises(ValueError, match="16 MiB"):
            await send(largest + b"x")
    for line in (bytes(ct.MAX_MESSAGE + 1), b"short\n" + bytes(ct.MAX_MESSAGE + 1) + b"\n"):
        with pytest.raises(ValueError, match="16 MiB"):
            await b.send_lines(line)
    await b.send_batch([b"a", largest, b"z"])
    await b.send_lines(b"short\n" + bytes(ct.MAX_MESSAGE) + b"\r\n")
    await b.flush()
    assert [len(m.data) for m in a.events(ct.Message)] == [1, ct.MAX_MESSAGE, 1, 5, ct.MAX_MESSAGE]


@scene
async def test_batches_and_single_messages_mix(s):
    a, b = await s.listener(read=False), await s.connector()
    await b.send_lines(b"1\r\n2\n3")
    await s.settle()
    assert [await a.receive() for _ in range(3)][-1].text == "1"
    [batch] = await a.receive_batch()
    assert (batch.messages, batch.raw, len(batch), batch.sender) == ([b"2", b"3"], b"2\n3", 2, "B")
    a.confirm(1)
    await s.settle()
    assert b.statistics().unconfirmed_messages == 1


@scene
async def test_a_listener_sends_to_one_peer_or_all_in_one_order(s):
    a, b = await s.pair()
    c = await s.connector("C")
    await s.settle()
    to_b = a.events(ct.Linked)[0].peer
    for text, to in [("1", None), ("2", to_b), ("3", None)]:
        await a.send(text, to=to)
    await a.flush()
    assert (b.texts, c.texts) == (["1", "2", "3"], ["1", "3"])


@scene
async def test_a_message_for_a_peer_that_leaves_is_reported(s):
    a, b = await s.listener(), await s.connector(read=False)
    await s.settle()
    peer = a.events(ct.Linked)[0].peer
    await a.send("just before", to=peer)
    s.nursery.start_soon(b.abandon)
    with pytest.raises(ct.UnconfirmedError) as error:
        await a.flush()
    await a.send("just after", to=peer)
    with pytest.raises(ct.UnconfirmedError) as later:
        await a.flush()
    await s.settle()
    assert (error.value.messages, later.value.messages) == ([b"just before"], [b"just after"])
    assert a.events(ct.Dropped) == [ct.Dropped(peer, ct.DropReason.LEFT, 1, True)] * 2


@scene
async def test_events_are_frozen(s):
    a, _ = await s.pair()
    with pytest.raises(AttributeError):
        a.events(ct.Linked)[0].resumed = True


@pytest.mark.parametrize(
    ("peer", "options", "cause"),
    [
        ("127.0.0.1:1", {}, "NAME@HOST:PORT"),
        ("A@127.0.0.1:70000", {}, "port"),
        ("A@::1:1", {}, "brackets"),
        (PEER, {"name": ""}, "empty"),
        (PEER, {"name": "é" * 128}, "too long"),
        (PEER, {"timeout": float("nan")}, "timeout"),
        (PEER, {"tls": "link.pem"}, "Tls.from_key"),
        (PEER, {"backoff": 0}, "backoff"),
        (PEER, {"message": "x" * 65536}, "too long"),
        ("A@example.invalid:1", {}, "plaintext=True"),
    ],
)
def test_bad_arguments_fail_at_the_call(peer, options, cause):
    with pytest.raises(ValueError, match=cause):
        ct.connect(peer, **{"name": "B", **options})


@scene
async def test_leaving_waits_while_one_long_message_is_on_its_way(s):
    s.network.rate = 10_000
    a = await s.listener()
    async with ct.connect(PEER, name="B", network=s.network) as link:
        await link.send(bytes(300_000))
    assert len(a.texts) == 1


@scene
async def test_leaving_in_an_outage_still_ends_the_input(s):
    a = await s.listener(once=True)
    async with ct.connect(PEER, name="B", network=s.network) as link:
        await link.send("all")
        await link.flush()
        s.network.cut()
        await s.settle()
    await a.wait_closed()
    assert len(a.events(ct.Finished)) == 1


@scene
async def test_leaving_does_not_wait_for_a_listener_that_has_said_goodbye(s):
    async with (
        ct.connect(PEER, name="B", network=s.network),
        ct.listen(ADDRESS, name="A", network=s.network),
    ):
        await trio.sleep(1)
    assert now() == 1


@scene
async def test_a_full_peer_does_not_get_another_dropped(s):
    a, b = await s.listener(buffer_bytes=1000), await s.connector(read=False)
    c = await s.connector("C")
    await s.settle()
    peers = {event.peer.name: event.peer for event in a.events(ct.Linked)}
    c.pause()
    await a.send_batch(["little", "more"], to=peers["C"])
    await trio.sleep(5)
    b.read_on()
    for _ in range(1000):
        await a.send("x", to=peers["B"])
    assert a.events(ct.Dropped) == []


@scene
async def test_a_server_that_has_read_of_a_drop_leaves_without_raising(s):
    async with ct.listen(ADDRESS, name="A", network=s.network) as hub:
        b = await s.connector(read=False)
        async for event in hub:
            if isinstance(event, ct.Linked):
                await hub.send("never read", to=event.peer)
                await b.abandon()
            elif isinstance(event, ct.Dropped):
                break
    assert event.unconfirmed == 1


@scene
async def test_mistakes_in_a_send_are_named(s):
    a, b = await s.pair()
    for endpoint, to in [(a, 7), (a, []), (b, "C"), (b, a.events(ct.Linked)[0].peer)]:
        with pytest.raises(ValueError, match="must be a Peer"):
            await endpoint.send("x", to=to)
    with pytest.raises(TypeError, match="must be bytes"):
        await b.send_lines("text")
    with pytest.raises(TypeError, match="several"):
        await b.send_batch("text")
