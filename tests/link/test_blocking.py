import asyncio
import contextlib
import functools
import signal
import subprocess
import sys
import threading

import pytest
import trio

import chatterd_trio as ct
from chatterd_trio import blocking
from processes import PATIENCE, eventually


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


def test_leaving_confirms_no_message_that_the_caller_has_not_passed():
    with blocking.listen("127.0.0.1:0", name="A") as hub:
        hub.send_batch(map(str, range(10)))
        for expected in ("012", "23456789"):
            with blocking.connect(f"A@{hub.address}", name="B") as link:
                assert texts(link, len(expected)) == list(expected)
        assert hub.statistics().unconfirmed_messages == 1
        hub.abandon()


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


@pytest.mark.parametrize("how", ["leaving", "finish"])
def test_a_thread_that_sends_beside_the_end_loses_nothing(how):
    accepted, got = [], []

    def send(link):
        with contextlib.suppress(trio.ClosedResourceError):
            while True:
                link.send(text := str(len(accepted)))
                accepted.append(text)

    def take(hub):
        for event in hub:
            if isinstance(event, ct.Finished):
                break
            got.extend([event.text] if isinstance(event, ct.Message) else [])

    with blocking.listen("127.0.0.1:0", name="A") as hub:
        threads = [threading.Thread(target=take, args=[hub])]
        with blocking.connect(f"A@{hub.address}", name="B") as link:
            threads.append(threading.Thread(target=send, args=[link]))
            for thread in threads:
                thread.start()
            eventually(lambda: len(got) > 5000)
            if how == "finish":
                link.finish()
        for thread in threads:
            thread.join()
    assert got == accepted


def test_every_call_after_the_block_says_that_it_is_closed(nobody):
    with blocking.connect(f"A@{nobody}", name="B") as link:
        pass
    calls = [link.statistics, link.confirm, link.redial_now, link.flush, link.finish, link.abandon]
    calls += [link.receive, link.receive_batch]
    calls += [
        functools.partial(send, b"x") for send in (link.send, link.send_nowait, link.send_lines)
    ]
    for call in calls:
        with pytest.raises(trio.ClosedResourceError):
            call()


PROGRAMS = {
    "open at exit": "link = connect(); send(link)",
    "open in a daemon thread": """
def work():
    with connect() as link:
        send(link); done.set(); threading.Event().wait()
done = threading.Event(); threading.Thread(target=work, daemon=True).start(); done.wait()
""",
    "being left in a daemon thread": """
def work():
    with connect() as link:
        send(link); threading.Timer(0.1, done.set).start()
done = threading.Event(); threading.Thread(target=work, daemon=True).start(); done.wait()
print(flush=True)
""",
    "open in a child of multiprocessing": """
import multiprocessing
child = multiprocessing.get_context("fork").Process(target=lambda: send(connect()))
child.start(); child.join(); sys.exit(child.exitcode)
""",
    "sys.exit": "with connect() as link:\n    send(link); sys.exit(0)",
    "fork": """
with connect() as link:
    send(link)
    if not os.fork():
        try:
            link.send("lost")
        except RuntimeError as error:
            sys.exit("open a link in the child" not in str(error))
        sys.exit(1)
    assert os.wait()[1] == 0
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_that_ends_has_delivered(listen, name):
    a = listen("--raw")
    opening = f"""
import os, sys, threading
from chatterd_trio import blocking
def connect():
    return blocking.connect("A@{a.address}", name="B")
def send(link):
    for number in range(1000):
        link.send(str(number))
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", opening + PROGRAMS[name]]
    is_slow = name.startswith("being left")
    if is_slow:
        a.process.send_signal(signal.SIGSTOP)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as program:
        if is_slow:
            program.stdout.readline()  # its main thread has come to the end
            a.process.send_signal(signal.SIGCONT)
        assert (program.wait(PATIENCE), program.stderr.read()) == (0, b"")
    assert a.out.split() == list(map(str, range(1000)))
    a.says("finished")


def test_a_link_that_is_open_at_exit_waits_no_longer_than_its_linger(nobody):
    program = f"""
from chatterd_trio import blocking
blocking.connect("A@{nobody}", name="B", linger=0.1).send("lost")
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=PATIENCE)
    assert b"1 of the messages sent were not confirmed" in result.stderr


def test_a_forked_child_does_not_keep_the_port():
    program = """
import os
from chatterd_trio import blocking
until_we_end, _ = os.pipe()
with blocking.listen("127.0.0.1:0", name="A") as hub:
    if not os.fork():
        os.close(_); os.read(until_we_end, 1); os._exit(0)
with blocking.listen(hub.address, name="A"):
    pass
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True, timeout=PATIENCE)
