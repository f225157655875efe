import asyncio
import signal
import threading

import pytest

import chatterd_trio as ct
from chatterd_trio import blocking
from processes import eventually


def texts(endpoint, count):
    found = []
    while len(found) < count:
        if isinstance(event := endpoint.receive(timeout=10), ct.Message):
            found.append(event.text)
    return found


@pytest.fixture
def pair():
    with (
        blocking.listen("127.0.0.1:0", name="A", heartbeat=0.02) as hub,
        blocking.connect(f"A@{hub.address}", name="B", buffer_bytes=50_000) as link,
    ):
        yield hub, link
        link.abandon()


def test_threads_send_in_order_through_a_small_buffer(pair):
    hub, link = pair

    def send(name):
        for number in range(5000):
            link.send(f"{name} {number}", timeout=10)

    threads = [threading.Thread(target=send, args=[name]) for name in "xy"]
    for thread in threads:
        thread.start()
    got = texts(hub, 10_000)
    for name, thread in zip("xy", threads, strict=True):
        thread.join()
        assert [text for text in got if text[0] == name] == [f"{name} {n}" for n in range(5000)]


def test_only_what_the_caller_has_moved_past_is_confirmed(pair):
    hub, link = pair
    link.send_batch(map(str, range(10)))
    assert texts(hub, 4) == list("0123")
    eventually(lambda: link.statistics().unconfirmed_messages == 7)
    with pytest.raises(TimeoutError):
        link.flush(timeout=0.05)
    hub.confirm()
    eventually(lambda: link.statistics().unconfirmed_messages == 6)


def test_leaving_confirms_no_message_that_the_caller_never_saw():
    with blocking.listen("127.0.0.1:0", name="A") as hub:
        hub.send_batch(map(str, range(10)))
        for expected in ("012", "3456789"):
            with blocking.connect(f"A@{hub.address}", name="B") as link:
                assert texts(link, len(expected)) == list(expected)


def test_errors_come_out_as_themselves(pair):
    hub, _ = pair
    with pytest.raises(OSError, match="in use"), blocking.listen(hub.address, name="again"):
        pass
    with pytest.raises(KeyError), blocking.connect(f"A@{hub.address}", name="C"):
        raise KeyError
    with (
        pytest.raises(ct.UnconfirmedError),
        blocking.listen("127.0.0.1:0", name="A", linger=0.01) as lonely,
    ):
        lonely.send("to nobody")


def test_an_asyncio_program_uses_it_from_a_thread(pair):
    hub, link = pair

    async def main():
        await asyncio.to_thread(link.send, "from asyncio")
        return await asyncio.to_thread(texts, hub, 1)

    assert asyncio.run(main()) == ["from asyncio"]


def test_an_interrupted_receive_loses_nothing(pair):
    hub, link = pair

    def interrupt(*_):
        raise InterruptedError

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    with pytest.raises(InterruptedError):
        texts(hub, 1)
    signal.signal(signal.SIGALRM, before)
    link.send("one")
    eventually(lambda: hub.statistics().messages_received)
    link.send("two")
    assert texts(hub, 2) == ["one", "two"]
