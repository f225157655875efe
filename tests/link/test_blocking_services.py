"""Handlers, requests and streams from threads."""

import concurrent.futures
import signal
import sys
import threading

import pytest
import trio
import trio.lowlevel

import chatterd_trio as ct
from chatterd_trio import blocking
from processes import PATIENCE, eventually


@pytest.fixture
def ends():
    """Closing ends what the pool runs."""
    with concurrent.futures.ThreadPoolExecutor(30) as pool:
        hub = blocking.listen("127.0.0.1:0", name="A")
        link = blocking.connect(f"A@{hub.address}", name="B")
        yield hub, link, pool
        for endpoint in (link, hub):
            endpoint.close()


def test_it_opens_and_closes_without_a_with(ends):
    hub, link, pool = ends
    heard = pool.submit(lambda: [message.text for message in hub.messages()])
    link.send("last")
    link.close()
    hub.close()
    assert heard.result(PATIENCE) == ["last"]
    with pytest.raises(trio.ClosedResourceError):
        link.request("late")


def test_requests_run_in_several_threads_and_an_exception_goes_to_its_caller(ends):
    hub, link, pool = ends
    barrier = threading.Barrier(20, timeout=PATIENCE)

    def handler(message):
        number = int(message.text)
        barrier.wait()
        return str(2 * number)

    serving = pool.submit(link.serve, handler, 20)
    with pytest.raises(ct.RequestError, match="ValueError"):
        hub.request("x", "B")
    answers = pool.map(lambda number: hub.request(str(number), "B"), range(200))
    assert list(map(int, answers)) == list(range(0, 400, 2))
    link.close()
    assert serving.result(PATIENCE) is None


def test_a_timeout_shows_in_the_handler_and_an_idle_peer_refuses(ends):
    hub, link, pool = ends
    with pytest.raises(ct.RequestError, match="serves no requests"):
        hub.request("x", "B")
    seen = []
    pool.submit(hub.serve, lambda message: seen.append(eventually(lambda: message.is_cancelled)))
    eventually(lambda: hub._station.node.answering._is_serving)
    with pytest.raises(TimeoutError):
        link.request("x", timeout=1)
    assert eventually(lambda: seen) == [True]


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_message_whose_handler_raises_stays(ends, concurrency):
    hub, link, _ = ends
    done = []
    link.send_batch(["1", "x", "3"])
    with pytest.raises(ValueError, match="'x'"):
        hub.serve(lambda message: done.append(int(message.text)), concurrency)
    eventually(lambda: link.statistics().unconfirmed_messages == 2)
    rest = [hub.receive(timeout=PATIENCE).text for _ in range(3 - len(done))]
    hub.confirm()
    assert (rest[0], sorted([*rest, *map(str, done)])) == ("x", ["1", "3", "x"])


def test_an_async_handler_is_refused_and_confirms_nothing(ends):
    hub, link, _ = ends
    link.send("job")

    async def work(message):
        pass

    for handler in (work, lambda message: work(message)):
        with pytest.raises(TypeError, match="plain function"):
            hub.serve(handler)
    next(hub.messages()).confirm()


def test_sends_to_several_names_keep_their_order_and_can_be_taken_back(ends):
    hub, link, _ = ends
    for number in range(300):
        hub.send(str(number), to=["B", "nobody", None][number % 3])
    assert hub.take_back("nobody") == [b"%d" % number for number in range(1, 300, 3)]
    messages = link.messages(timeout=PATIENCE)
    assert [int(next(messages).text) for _ in range(200)] == [n for n in range(300) if n % 3 != 1]
    with pytest.raises(TimeoutError):
        next(link.messages(timeout=0.05))


def test_streams(ends):
    hub, link, pool = ends

    def shout(stream):
        for data in stream:
            stream.send_all(data.upper())

    serving = pool.submit(hub.serve_streams, "shout", shout)
    eventually(lambda: hub._station.services)
    idle = link.open_stream("shout")
    with link.open_stream("shout", timeout=PATIENCE) as stream:
        with pytest.raises(TimeoutError):
            stream.receive_some(timeout=0.05)
        stream.send_all(b"x" * 3_000_000)
        stream.send_eof()
        assert b"".join(stream) == b"X" * 3_000_000
    hub.close()
    assert serving.result(PATIENCE) is None
    with pytest.raises(ct.StreamError):
        idle.receive_some(timeout=PATIENCE)


def test_a_second_receiver_is_refused(ends):
    hub, link, pool = ends
    link.send("first")
    next(hub.messages()).confirm()
    pool.submit(hub.receive)
    eventually(lambda: hub._fetching.is_awaited)
    with pytest.raises(trio.BusyResourceError):
        hub.receive(timeout=0)


def test_an_exception_at_any_step_of_serve_loses_no_message(ends):
    """As a signal handler's would come: on entering each function in turn."""
    hub, link, _ = ends
    done = set()

    def serve_until_call(left):
        def trace(frame, event, _):
            nonlocal left
            is_the_work = frame.f_code.co_filename.endswith(("desk.py", "receipts.py", "jobs.py"))
            if is_the_work and not (left := left - 1):
                raise InterruptedError

        sys.settrace(trace)
        try:
            hub.serve(lambda message: done.add(message.text))
        finally:
            sys.settrace(None)

    for calls in range(2, 40):
        link.send_batch(f"{calls} {number}" for number in range(20))
        with pytest.raises(InterruptedError):
            serve_until_call(calls)
    while len(done) < 38 * 20:
        done.add(next(hub.messages(timeout=PATIENCE)).text)
    hub.confirm()
    ends[2].submit(list, hub.messages())
    link.flush(timeout=PATIENCE)


def test_an_interrupted_serve_waits_for_its_handlers(ends):
    hub, link, pool = ends
    main = threading.get_ident()

    def handler(message):
        signal.pthread_kill(main, signal.SIGINT)
        threading.Event().wait(0.2)
        return "done"

    def ask():
        eventually(lambda: hub._station.node.answering._is_serving)
        return link.request("x", timeout=PATIENCE)

    answer = pool.submit(ask)
    with pytest.raises(KeyboardInterrupt):
        hub.serve(handler, 2)
    assert answer.result() == b"done"
