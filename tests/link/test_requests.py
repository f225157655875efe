import pickle

import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.wire.requests import MAX_REQUESTS
from scenes import now, scene


class Service:
    """A request is a number of seconds to take, or `raise`, and then anything."""

    def __init__(self):
        self.begun, self.stopped = [], []

    async def __call__(self, message):
        self.begun.append(word := message.data.split()[0].decode())
        if word == "raise":
            raise KeyError("no\x1b[2J")
        try:
            await trio.sleep(float(word))
        except trio.Cancelled:
            self.stopped.append(now())
            raise
        return message.data


async def served(s, concurrency=1, handler=None, **options):
    a, b, service = await s.listener(read=False, **options), await s.connector(), Service()
    await s.nursery.start(a.serve, handler or service, concurrency)
    return a, b, service


async def failure(endpoint, *arguments):
    with pytest.raises(ct.RequestError) as caught:
        await endpoint.request(*arguments)
    return caught.value


@scene
async def test_a_request_takes_one_round_trip_in_either_direction(s):
    s.network.delay = 0.05
    a, b = await s.listener(read=False), await s.connector(read=False)
    for party in (a, b):
        await s.nursery.start(party.serve, Service())
    await trio.sleep(10)
    assert (await b.request("0 é"), now()) == ("0 é".encode(), 10.1)
    assert (await a.request(b"0", to="B"), now()) == (b"0", 10.2)


@pytest.mark.parametrize(
    ("result", "answer"), [(None, b""), ("é", b"\xc3\xa9"), (bytearray(1), b"\0")]
)
@scene
async def test_what_the_handler_returns_comes_as_bytes(s, result, answer):
    async def handler(message):
        assert (message.is_request, message.sender) == (True, "B")
        return result

    _, b, _ = await served(s, handler=handler)
    assert await b.request("") == answer


@pytest.mark.parametrize("result", [7, bytes(ct.MAX_MESSAGE + 1)], ids=["number", "too long"])
@scene
async def test_a_result_that_cannot_be_sent_is_the_callers_error(s, result):
    async def handler(message):
        return result

    _, b, _ = await served(s, handler=handler)
    assert ("returned int" if result == 7 else "16 MiB") in str(await failure(b, ""))


@scene
async def test_a_handlers_exception_comes_as_text_and_serving_goes_on(s, caplog):
    _, b, _ = await served(s)
    error = pickle.loads(pickle.dumps(await failure(b, "raise")))
    assert type(error) is ct.HandlerError
    assert (str(error), error.may_have_run) == (
        "the request failed at A: KeyError: 'no\\x1b[2J'",
        True,
    )
    assert (await b.request("0"), "Traceback" in caplog.text) == (b"0", True)


@scene
async def test_a_request_runs_once_through_an_outage(s):
    _, b, service = await served(s)

    async def outage():
        await trio.sleep(1)
        s.network.cut()
        s.network.black_hole()
        await trio.sleep(600)
        s.network.heal()

    s.nursery.start_soon(outage)
    assert (await b.request("5"), service.begun) == (b"5", ["5"])


@scene
async def test_a_cancellation_overtakes_all_that_waits_and_stops_it(s):
    s.network.delay = 0.05
    _, b, service = await served(s)
    await b.request("0")
    start = now()
    with trio.move_on_after(2):
        async with trio.open_nursery() as nursery:
            for _ in range(50):
                nursery.start_soon(b.request, b"99 " + bytes(100_000))
    await b.request("0")
    assert (service.begun, service.stopped) == (["0", "99", "0"], [round(start + 2.05, 6)])


@pytest.mark.parametrize("how", ["crash", "abandon"])
@scene
async def test_a_restart_says_that_the_request_may_have_run(s, how):
    a, b, _ = await served(s)

    async def restart():
        await trio.sleep(1)
        await getattr(a, how)()
        await a.crash()
        await (await s.listener(read=False)).serve(Service())

    s.nursery.start_soon(restart)
    error = await failure(b, "99")
    assert ("may have run" in str(error), error.may_have_run) == (True, True)
    assert await b.request("0") == b"0"


@scene
async def test_a_caller_that_restarts_stops_its_handler(s):
    _, b, service = await served(s)

    async def call():
        await failure(b, "99")

    s.nursery.start_soon(call)
    await trio.sleep(1)
    await b.crash()
    await s.connector()
    await trio.sleep(1)
    assert service.stopped == [1]


@scene
async def test_a_peer_that_serves_nothing_says_so_at_once(s):
    a, b = await s.pair()
    for error in (await failure(b, "x"), await failure(a, bytes(1 << 20), "B")):
        assert ("serves no requests" in str(error), error.may_have_run, now()) == (True, False, 0)
    await s.client(wire.join("P"), wire.ping())
    assert "plain" in str(await failure(a, "x", "P"))
    with pytest.raises(ValueError, match="pass to="):
        await a.request("x")


@scene
async def test_when_serving_stops_each_caller_learns_whether_its_request_ran(s):
    a, b, errors = await s.listener(read=False), await s.connector(), []

    async def call():
        errors.append(await failure(b, b"99 " + bytes(20_000)))

    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(call)
        with trio.move_on_after(1):
            await a.serve(Service(), 2)
    assert (sum(error.may_have_run for error in errors), len(errors), now()) == (2, 20, 1)
    assert not any(isinstance(event, ct.Batch) for event in await receive_now(a))


async def receive_now(party):
    with trio.move_on_after(0.1):
        return await party.receive_batch()
    return []


@scene
async def test_a_request_waits_for_a_name_but_not_for_a_peer_that_has_left(s):
    a = await s.listener(keep_absent=60)

    async def come():
        await trio.sleep(7)
        await (await s.connector("W", read=False)).serve(Service())

    s.nursery.start_soon(come)
    assert (await a.request("0", "W"), now()) == (b"0", 7)
    s.network.black_hole()
    await trio.sleep(10)
    error = await failure(a, "0", a.events(ct.Linked)[0].peer)
    assert ("away for too long" in str(error), error.may_have_run, now()) == (True, False, 70)


@scene
async def test_more_requests_than_a_link_holds_wait_their_turn(s):
    _, b, service = await served(s, 10 * MAX_REQUESTS)
    async with trio.open_nursery() as nursery:
        for _ in range(MAX_REQUESTS + 1):
            nursery.start_soon(b.request, "1")
    assert (len(service.begun), now()) == (MAX_REQUESTS + 1, 2)


@scene
async def test_the_longest_message_goes_both_ways(s):
    _, b, _ = await served(s)
    assert await b.request(data := b"0 ".ljust(ct.MAX_MESSAGE, b"x")) == data


@scene
async def test_no_handler_begins_while_its_caller_is_far_behind_with_the_answers(s):
    runs = []

    async def handler(message):
        runs.append(now())
        return bytes(1 << 20)

    _, b, _ = await served(s, 100, handler)
    s.network.rate = 1 << 20
    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(b.request, "")
    assert (len(runs), sum(time < 1 for time in runs) <= 3) == (20, True)


async def test_leaving_the_block_delivers_the_last_answer(memory_network):
    memory_network.rate = 1 << 20

    async def serve_one(task_status):
        async with ct.listen("hub:1", name="A", network=memory_network) as hub:
            task_status.started()
            with trio.CancelScope() as scope:

                async def handler(message):
                    scope.cancel()
                    return bytes(5 << 20)

                await hub.serve(handler)

    async with trio.open_nursery() as nursery:
        await nursery.start(serve_one)
        async with ct.connect("A@hub:1", name="B", network=memory_network) as link:
            assert await link.request("") == bytes(5 << 20)


@scene
async def test_an_answer_does_not_wait_for_the_next_handler(s):
    _, b, _ = await served(s)
    await b.request("0")
    s.network.black_hole()
    answered = []

    async def call(text):
        answered.append((await b.request(text), now()))

    async with trio.open_nursery() as nursery:
        for text in ("0.1", "0.5"):
            nursery.start_soon(call, text)
            await s.settle()
        s.network.heal()
    assert answered == [(b"0.1", 0.1), (b"0.5", 0.6)]


@scene
async def test_an_exception_that_cannot_be_shown_still_ends_only_its_request(s):
    class Odd(Exception):
        __str__ = None

    async def handler(message):
        raise Odd

    _, b, _ = await served(s, handler=handler)
    assert [type(await failure(b, "")) for _ in range(2)] == [ct.HandlerError] * 2
