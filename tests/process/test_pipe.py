import random
import re
import signal
import subprocess
import sys

import pytest

import chatterd_trio as ct
import wire
from processes import QUICK, RELAY, PlainPeer, address_of, eventually

SEND = ["--raw", "--exit-on-eof"]

INPUTS = {
    "empty": lambda: b"",
    "line ends": lambda: b"\n\r\n\ra\r\nno final newline",
    "utf-16": lambda: "héllo\r\nwörld\n".encode("utf-16"),
    "5 MB line": lambda: "é".encode() * 2_500_000 + b"\nend\n",
}


@pytest.mark.parametrize("kind", INPUTS)
def test_raw_bytes_come_out_as_they_went_in(listen, connect, feed, kind):
    a = listen("--raw", "--once")
    b = connect(a.address, *SEND, stdin=feed(INPUTS[kind]()))
    assert (b.wait(), a.wait()) == (0, 0)
    assert (a.out_path.read_bytes(), b.out) == (INPUTS[kind](), "")
    assert a.err.splitlines()[1:] == ["chatterd: A linked with B", "chatterd: peer B finished"]


@pytest.mark.parametrize("secure", [False, True])
def test_a_transfer_survives_a_relay_that_cuts(listen, connect, feed, cleanup, tmp_path, secure):
    ct.generate_key(tmp_path / "key")
    options = [*QUICK, *["--key", tmp_path / "key"] * secure]
    data = random.Random(1).randbytes(3_000_000)
    a = listen("--raw", "--once", *options)
    command = [sys.executable, RELAY, a.address.split(":")[1], "--cut-after", "300000"]
    relay = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    cleanup.callback(relay.kill)
    b = connect(
        f"127.0.0.1:{int(relay.stdout.readline())}",
        *SEND,
        "--fast-redial",
        *options,
        stdin=feed(data),
    )
    assert (b.wait(), a.wait()) == (0, 0)
    assert a.out_path.read_bytes() == data
    assert b.err.count("reconnecting") >= 5


def test_a_long_line_is_one_text_line(listen, connect, feed):
    a = listen("--once")
    assert (
        connect(a.address, "--exit-on-eof", stdin=feed(b"x" * 3_000_000 + b"\r\nend")).wait() == 0
    )
    assert a.wait() == 0
    assert [len(line) for line in re.findall("from B: (.*)", a.out)] == [3_000_000, 3]


def test_lines_of_different_peers_never_mix(listen, connect, feed, plain):
    a = listen("--raw")
    lines = {letter * 300_000 for letter in "xyz"}
    senders = [
        connect(a.address, *SEND, stdin=feed("\n".join([line] * 5).encode())) for line in lines
    ]
    assert [sender.wait() for sender in senders] == [0, 0, 0]
    plain(a.address).send(wire.msg("plain"))
    a.says("^plain\n")
    assert sorted(a.out.splitlines()) == sorted([*lines] * 5 + ["plain"])


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_receiver_that_restarts_gets_all_that_it_had_not_confirmed(listen, connect, feed, how):
    lines = [b"%d\n" % number for number in range(300_000)]
    a = listen("--raw", *QUICK, stdout=subprocess.PIPE)
    b = connect(a.address, *SEND, *QUICK, stdin=feed(b"".join(lines)))
    before = a.process.stdout.read(1)
    a.process.send_signal(how)
    a.wait()
    written = (before + a.process.stdout.read()).count(b"\n")
    again = listen("--raw", *QUICK, addr=a.address)
    assert (b.wait(), again.stop()) == (0, 0)
    assert ("in mid-stream" in again.err) == (again.out_path.stat().st_size < sum(map(len, lines)))
    rest = again.out_path.read_bytes().splitlines(keepends=True)
    assert rest == lines[-len(rest) :]
    assert 0 <= written + len(rest) - len(lines) <= int(b.says(r"(\d+) lines may repeat"))


def test_a_full_disk_confirms_nothing(listen, connect, feed, cleanup):
    a = listen("--raw", stdout=cleanup.enter_context(open("/dev/full", "wb")))  # noqa: SIM115
    b = connect(a.address, *SEND, *QUICK, "--give-up-ms", 1000, stdin=feed(b"1\n2\n3"))
    assert (a.wait(), b.wait()) == (1, 1)
    assert a.err.endswith("error: cannot write to stdout: No space left on device\n")
    assert b.err.endswith("error: gave up after 1000ms without a link; 3 lines unconfirmed\n")


def test_a_signal_counts_the_unconfirmed_lines(connect, nobody):
    b = connect(nobody, *QUICK, stdin=subprocess.PIPE)
    b.process.stdin.write(b"1\n2\nunfinished")
    b.says("reconnecting", 3)
    assert b.stop() == 1
    assert b.err.endswith("chatterd: error: 3 lines unconfirmed\n")


def test_endless_input_waits_in_bounded_memory(connect, nobody, cleanup):
    zeros = cleanup.enter_context(open("/dev/zero", "rb"))  # noqa: SIM115
    b = connect(nobody, "--raw", *QUICK, stdin=zeros)
    b.says("reconnecting", 8)
    assert b.peak_memory() < 70 << 20


def test_a_plain_peer_gets_all_input_and_cannot_confirm(connect, server, feed, cleanup):
    b = connect(address_of(server), "--exit-on-eof", stdin=feed(b"line\n" * 200_000))
    peer = PlainPeer(cleanup.enter_context(server.accept()[0]))
    assert b.wait() == 0
    eventually(peer.closed.is_set)
    assert peer.payloads(wire.MSG) == [b"line"] * 200_000
    assert "cannot confirm" in b.err


def test_a_raw_receiver_with_a_gap_exits_1(listen, connect):
    a = listen(*QUICK, "--buffer-bytes", 100_000, "--stall-ms", 600, stdin=subprocess.PIPE)
    stalled = connect(a.address, "--raw", *QUICK, stdout=subprocess.PIPE)
    quick = connect(a.address, "--raw", *QUICK)
    a.says("linked", 2)
    data = b"".join(b"%d\n" % number for number in range(200_000))
    a.process.stdin.write(data)
    eventually(lambda: quick.out_path.read_bytes() == data)
    a.says("dropped peer B")
    got = stalled.process.stdout.read()
    missed = 200_000 - got.count(b"\n")
    assert stalled.wait() == 1
    assert data.startswith(got)
    assert f"error: missed {missed} lines" in stalled.err
    a.says(f"missed {missed} lines in all")


def test_a_slow_stdout_keeps_confirming(listen, connect, feed):
    a = listen("--raw", stdout=subprocess.PIPE)
    b = connect(a.address, "--raw", stdin=feed((b"x" * 63 + b"\n") * 4000))

    def some_but_not_all_confirmed():
        a.process.stdout.read(2048)
        b.process.send_signal(signal.SIGUSR1)
        return 0 < int(b.says(r"unconfirmed_messages=(\d+)")) < 4000

    b.says("linked")
    assert eventually(some_but_not_all_confirmed)


def test_a_room(listen, connect, plain):
    a = listen("--relay")
    c = connect(a.address, "--name", "C")
    c.says("present in the room: nobody else")
    plain(a.address).send(wire.msg("hello"))
    c.says("^chatterd: C message from P: hello$")
    assert c.says("P joined the room") in c.err


def test_an_unreadable_stdin_is_not_an_empty_transfer(connect, nobody):
    b = connect(nobody, *SEND, before=["sh", "-c", 'exec "$@" 0>/dev/null', "sh"])
    assert b.wait() == 1
    assert b.err.endswith("error: cannot read stdin: Bad file descriptor\n")
