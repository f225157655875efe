"""With --exit-on-eof and --once, exit 0 means that everything arrived."""

import random
import signal
import socket
import subprocess

import pytest

import wire
from processes import QUICK, PlainPeer, address_of, dial, eventually

PIPE = subprocess.PIPE
SEND, TAKE = ["--raw", "--exit-on-eof", *QUICK], ["--raw", "--once", *QUICK]
LINES = b"".join(b"%d\n" % number for number in range(1_000_000))


@pytest.fixture(params=["upload", "download"])
def ends(request, listen, connect):
    """A function that starts a sender and a receiver, and can start the receiver again."""

    class Ends:
        def start(self, stdin, **streams):
            if request.param == "upload":
                self._listener = receiver = listen(*TAKE, **streams)
                return connect(receiver.address, *SEND, stdin=stdin), receiver
            self._listener = sender = listen(*SEND, stdin=stdin)
            return sender, connect(sender.address, *TAKE, **streams)

        def receive_again(self, *flags):
            address = self._listener.address
            if request.param == "upload":
                return listen(*flags, addr=address)
            return connect(address, *flags)

    return Ends()


@pytest.mark.parametrize(
    "data", [b"", b"no line end", random.Random(1).randbytes(20_000_000)], ids=len
)
def test_a_whole_transfer_exits_0_at_both_ends(ends, feed, data):
    sender, receiver = ends.start(feed(data))
    assert (sender.wait(), receiver.wait()) == (0, 0)
    assert receiver.out_path.read_bytes() == data


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_sender_fails_both_ends(ends, number):
    sender, receiver = ends.start(PIPE)
    sender.process.stdin.write(b"one\n")
    receiver.says("^one")
    sender.process.send_signal(number)
    assert (sender.wait(), receiver.wait()) == (1, 1)
    assert sender.err.endswith("error: stopped before the end of the input\n")
    assert receiver.err.endswith("error: the peer left before the end of its input\n")


def test_a_signal_to_the_receiver_fails_it_and_the_sender_waits(ends):
    sender, receiver = ends.start(PIPE)
    sender.process.stdin.write(b"one\n")
    receiver.says("^one")
    assert receiver.stop() == 1
    assert receiver.err.endswith("error: stopped before the end of the input\n")
    sender.process.stdin.close()
    sender.says("timed out")
    assert sender.stop() == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("again", ["--once", "without"])
def test_a_restarted_receiver(ends, feed, number, again):
    sender, receiver = ends.start(feed(LINES), stdout=PIPE)
    before = b""

    def some_is_confirmed():
        nonlocal before
        before += receiver.process.stdout.read(10_000)
        sender.process.send_signal(signal.SIGUSR1)
        return int(sender.says(r"unconfirmed_messages=(\d+)")) < int(
            sender.says(r"messages_sent_total=(\d+)")
        )

    sender.says("linked")
    eventually(some_is_confirmed)
    receiver.process.send_signal(number)
    assert receiver.wait() != 0
    before += receiver.process.stdout.read()
    if again == "--once":
        second = ends.receive_again(*TAKE)
        assert (sender.wait(), second.wait(), second.out) == (1, 1, "")
        assert all("error: the receiver restarted in mid" in each.err for each in (sender, second))
    else:
        second = ends.receive_again("--raw", *QUICK)
        assert (sender.wait(), second.stop()) == (0, 0)
        rest = second.out_path.read_bytes()
        assert LINES.endswith(b"\n" + rest)
        assert len(before) + len(rest) >= len(LINES)
        assert "in mid-stream" in second.err


def test_a_download_from_a_sender_that_restarts_fails(listen, connect, feed):
    sender = listen(*SEND, stdin=PIPE)
    receiver = connect(sender.address, *TAKE)
    sender.process.stdin.write(b"one\n")
    receiver.says("^one")
    sender.process.kill()
    sender.wait()
    again = listen(*SEND, stdin=feed(b"one\ntwo\n"), addr=sender.address)
    assert (receiver.wait(), again.wait(), receiver.out) == (1, 1, "one\n")
    assert "error: the sender restarted in mid-transfer" in receiver.err


@pytest.mark.parametrize("upload", [b"", LINES], ids=len)
def test_a_sender_waits_for_the_file_of_a_once_listener(listen, connect, feed, upload):
    a = listen(*TAKE, stdin=feed(LINES * 3))
    b = connect(a.address, *SEND, stdin=feed(upload))
    assert (b.wait(), a.wait()) == (0, 0)
    assert (b.out_path.read_bytes(), a.out_path.read_bytes()) == (LINES * 3, upload)


@pytest.mark.parametrize("then", ["ends", "is stopped"])
def test_a_sender_waits_for_the_slow_pipe_of_a_once_listener(listen, connect, then):
    a = listen(*TAKE, stdin=PIPE)
    b = connect(a.address, *SEND)
    a.says("finished")
    a.process.stdin.write(b"late\n")
    b.says("^late")
    a.process.stdin.close() if then == "ends" else a.process.terminate()
    assert (b.wait(), a.wait()) == ((0, 0) if then == "ends" else (1, 1))


def test_an_open_and_silent_stdin_does_not_hold_up_an_upload(listen, connect, feed):
    a = listen(*TAKE, stdin=PIPE)
    assert (connect(a.address, *SEND, stdin=feed(b"all\n")).wait(), a.wait()) == (0, 0)


def test_a_filter_behind_a_once_listener_sees_the_end_of_its_input(listen, connect, feed, cleanup):
    cat = cleanup.enter_context(subprocess.Popen(["cat"], stdin=PIPE, stdout=PIPE))
    a = listen(*TAKE, stdin=cat.stdout, stdout=cat.stdin)
    cat.stdin.close()
    b = connect(a.address, *SEND, stdin=feed(LINES))
    assert (b.wait(), a.wait(), b.out_path.read_bytes()) == (0, 0, LINES)


@pytest.mark.parametrize("flags", [["--once", "--exit-on-eof"], ["--once"]])
def test_a_listener_with_once_can_send_to_a_connector_with_once(listen, connect, feed, flags):
    a = listen("--raw", *flags, stdin=feed(LINES))
    b = connect(a.address, *TAKE)
    assert (b.wait(), a.wait(), b.out_path.read_bytes()) == (0, 0, LINES)


@pytest.mark.parametrize("has_once", ["listener", "connector"])
def test_with_once_at_either_end_a_prompt_passes_at_once(listen, connect, has_once):
    a = listen("--raw", *["--once"] * (has_once == "listener"), stdin=PIPE)
    a.process.stdin.write(b"Password: ")
    b = connect(a.address, "--raw", *["--once"] * (has_once == "connector"), stdin=PIPE)
    b.says("Password: $")
    b.process.stdin.write(b"sec")
    a.says("sec$")


def test_a_text_receiver_still_gets_whole_lines(listen, connect):
    a = listen("--once")
    b = connect(a.address, "--raw", "--exit-on-eof", stdin=PIPE)
    b.process.stdin.write(b"first\nsec")
    a.says("from B: first")
    b.process.stdin.write(b"ond\n")
    a.says("from B: second")


@pytest.mark.parametrize(("ending", "status"), [("closes", 0), ("goes silent", 1), ("tears", 1)])
def test_a_plain_sender_has_finished_only_if_it_closes(listen, cleanup, ending, status):
    a = listen(*TAKE)
    sock = cleanup.enter_context(dial(a.address))
    sock.sendall(wire.join("P") + wire.msg("one") + wire.msg("two")[:-1] * (ending == "tears"))
    if ending != "goes silent":
        sock.shutdown(socket.SHUT_WR)
    assert (a.wait(), a.out) == (status, "one\n")


def test_a_pause_in_a_pipe_of_text_is_not_its_end(listen, connect, feed):
    a = listen("--once", stdin=PIPE)
    a.process.stdin.write(b"first\n")
    b = connect(a.address, "--exit-on-eof", stdin=feed(b"question\n"))
    b.says("waiting for the end of the input of A")
    a.process.stdin.write(b"second\n")
    a.process.stdin.close()
    assert (b.wait(), a.wait(), "from A: second" in b.out) == (0, 0, True)


def test_a_download_that_one_of_two_receivers_leaves_fails(listen, connect):
    a = listen(*SEND, stdin=PIPE)
    b, c = (connect(a.address, *TAKE, "--name", name) for name in "BC")
    a.says("linked", 2)
    assert b.stop() == 1
    a.process.stdin.write(b"one\n")
    a.process.stdin.close()
    assert (c.wait(), a.wait()) == (0, 1)
    assert a.err.endswith("error: not everything may have reached B\n")


@pytest.mark.parametrize("then", ["is stopped", "restarts"])
def test_a_listener_that_sends_fails_if_its_peers_input_is_cut_short(listen, connect, feed, then):
    a = listen(*SEND, stdin=feed(b"down\n"))
    b = connect(a.address, *TAKE, stdin=PIPE)
    b.process.stdin.write(b"up\n")
    a.says("^up")
    b.says("finished")
    if then == "restarts":
        b.process.kill()
        connect(a.address, *SEND, stdin=feed(b"up\nmore\n"))
    else:
        b.stop()
    assert a.wait() == 1


def test_giving_up_on_a_sender_that_has_finished_is_no_failure(listen, connect):
    a = listen(*SEND, stdin=PIPE)
    b, c = (connect(a.address, *TAKE, "--give-up-ms", 1000, "--name", name) for name in "BC")
    a.says("linked", 2)
    c.process.kill()  # so that the sender stays
    a.process.stdin.close()
    b.says("finished")
    a.process.kill()
    assert b.wait() == 0


def test_a_transfer_to_a_plain_peer_that_is_cut_fails(connect, server, cleanup):
    b = connect(address_of(server), *SEND, "--fast-redial", stdin=PIPE)
    b.process.stdin.write(b"one\n")
    first = PlainPeer(cleanup.enter_context(server.accept()[0]))
    eventually(lambda: first.payloads(wire.MSG))
    first.socket.shutdown(socket.SHUT_RDWR)
    PlainPeer(cleanup.enter_context(server.accept()[0]))
    b.process.stdin.close()
    assert b.wait() == 1
    assert b.err.endswith("error: not everything may have reached P\n")
