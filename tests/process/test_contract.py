"""The v3 contract, and the faults of the v3 programs, on real processes."""

import os
import re
import signal
import socket
import struct
import subprocess
import threading
import time

import pytest

import wire
from processes import QUICK, PlainPeer, address_of, dial, eventually, run

LISTEN = ["listen", "--name", "A", "--addr", "127.0.0.1:0"]


def test_clockprobe():
    assert re.fullmatch(
        r"clockprobe: CLOCK_MONOTONIC res=\d+ns nanosleep\(1ms\) actual=\d{4,}us"
        r" timerfd\(1ms\) actual=\d{4,}us\n",
        run("clockprobe").stdout,
    )


def test_version_and_help():
    assert re.fullmatch(r"chatterd-trio \d+\.\d+\.\d+\n", run("--version").stdout)
    assert "examples:" in run("--help").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "COMMAND"),
        (["dance"], "dance"),
        (["listen", "--name", "A"], "--addr"),
        ([*LISTEN, "--time", "5"], "--time"),
        ([*LISTEN, "--timeout-ms", "0"], "--timeout-ms"),
        ([*LISTEN, "--seed", "-1"], "--seed"),
        ([*LISTEN, "--message"], "--message"),
        ([*LISTEN, "--message", "x" * 65536], "message is too long"),
        ([*LISTEN, "--name", ""], "name is empty"),
        ([*LISTEN, "--name", "x" * 256], "name is too long"),
        ([*LISTEN, "--addr", "127.0.0.1:70000"], "70000"),
        ([*LISTEN, "--addr", "0.0.0.0:0"], "--key.*--plaintext"),
        ([*LISTEN, "--tls-ca", "x"], "go together"),
        (["connect", "--name", "B", "--peer", "127.0.0.1:1"], "NAME@HOST:PORT"),
    ],
)
def test_usage_errors(arguments, cause):
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("usage: chatterd")
    assert re.search(cause, result.stderr.splitlines()[-1])


def test_a_runtime_failure_is_one_line(server):
    result = run("listen", "--name", "A", "--addr", address := address_of(server))
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == f"chatterd: error: cannot listen on {address}: Address already in use\n"


def test_link_talk_lose_and_come_back(listen, connect):
    a = listen(*QUICK, "--message", "overridden", "--message", "--")
    b = connect(a.address, *QUICK, "--message", "-hi", "--peer", f"Al@{a.address}")
    a.says("message from B: -hi")
    b.says("message from A")
    a.process.kill()
    b.says("reconnecting", 3)
    again = listen(*QUICK, addr=a.address)
    again.says("message from B")
    b.says("linked", 2)
    b.process.send_signal(signal.SIGINT)
    assert b.wait() == 0
    again.says("timed out")
    assert again.stop() == 0
    assert re.fullmatch(
        f"chatterd: B connecting to Al at {a.address}\n"
        "chatterd: B linked with A\nchatterd: B message from A: --\nchatterd: peer Al timed out\n"
        r"(chatterd: reconnecting to Al in \d+ms\n)+"
        "chatterd: B linked with A\nchatterd: B shutting down\n",
        b.out,
    )
    assert b.err == "chatterd: cannot link with Al: Connection refused\n"
    assert again.out == (
        f"chatterd: A listening on {a.address}\nchatterd: A linked with B\n"
        "chatterd: A message from B: -hi\nchatterd: peer B timed out\nchatterd: A shutting down\n"
    )


def test_a_seed_repeats_the_delays(connect, nobody):
    runs = [connect(nobody, *QUICK, "--seed", seed) for seed in (0, 0, 1)]
    for each in runs:
        each.says("reconnecting", 6)
    first, same, other = (each.out.splitlines()[:7] for each in runs)
    assert first == same != other


@pytest.mark.parametrize(("bound", "dialled"), [("[::1]", "[::1]"), ("127.0.0.1", "localhost")])
def test_ipv6_and_host_names(listen, connect, bound, dialled):
    a = listen(addr=f"{bound}:0")
    host, port = a.address.rsplit(":", 1)
    assert host == bound
    connect(f"{dialled}:{port}").says("linked with A")


def test_stdin_lines_reach_a_plain_peer(connect, server, feed, cleanup):
    long = "é" * 40_000
    b = connect(address_of(server), stdin=feed(f"one\r\n\n{long}\n/last".encode()))
    peer = PlainPeer(cleanup.enter_context(server.accept()[0]))
    eventually(lambda: len(peer.payloads(wire.MSG)) == 5)
    assert [text.decode() for text in peer.payloads(wire.MSG)] == [
        "one",
        "",
        long[:32767],
        long[32767:],
        "/last",
    ]
    assert b.process.poll() is None
    assert b.stop() == 0


def test_closed_and_unread_stdin(listen, connect, feed):
    unread = feed(b"never\n")
    a = listen(before=["sh", "-c", 'exec "$@" <&-', "sh"])
    b = connect(a.address, "-n", stdin=unread)
    b.says("linked")
    assert (a.stop(), b.stop(), os.lseek(unread.fileno(), 0, os.SEEK_CUR)) == (0, 0, 0)


def test_a_peers_text_stays_on_one_line(listen, plain):
    a = listen()
    plain(a.address, "P\nchatterd: forged").send(wire.msg(b"\x1b[2J\r\n\xff") + wire.msg("日本 😀"))
    a.says("😀")
    assert a.out.splitlines()[1:] == [
        r"chatterd: A linked with P\nchatterd: forged",
        r"chatterd: A message from P\nchatterd: forged: \x1b[2J\r\n\xff",
        r"chatterd: A message from P\nchatterd: forged: 日本 😀",
    ]


def test_strangers_cause_no_flood_of_notices(listen, plain):
    a = listen()
    for number in range(100):
        with dial(a.address) as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if number % 2:
                sock.sendall(b"%d / HTTP/1.1\r\n" % number)
    plain(a.address)
    a.says("linked")
    assert a.stop() == 0
    assert (len(a.out.splitlines()), len(a.err.splitlines())) == (3, 1)


@pytest.mark.parametrize("ending", ["read", "terminate"])
def test_an_unread_stdout_stops_neither_heartbeats_nor_signals(listen, plain, ending):
    a = listen(*QUICK, stdout=subprocess.PIPE)
    peer = plain(a.process.stdout.readline().split()[-1].decode())
    before = a.peak_memory()
    flood = wire.msg("x" * 1000) * 30_000

    def send():
        try:
            peer.send(flood)
        except OSError:
            assert ending == "terminate"

    threading.Thread(target=send, daemon=True).start()
    eventually(lambda: len(peer.payloads(wire.PING)) > 25)
    assert a.peak_memory() - before < 16 << 20
    assert os.get_blocking(a.process.stdout.fileno())
    if ending == "read":
        with open(a.process.stdout.fileno(), "rb", closefd=False) as output:
            lines = [output.readline() for _ in range(30_001)]
        assert set(lines[1:]) == {b"chatterd: A message from P: " + b"x" * 1000 + b"\n"}
    assert a.stop() == 0


def test_a_stopped_process_sees_no_timeout_and_sends_no_burst(listen, plain):
    a = listen("--heartbeat-ms", 200, "--timeout-ms", 600)
    peer = plain(a.address)
    eventually(lambda: peer.payloads(wire.PING))
    a.process.send_signal(signal.SIGSTOP)
    time.sleep(1.3)
    a.process.send_signal(signal.SIGCONT)
    peer.send(wire.msg("awake"))
    a.says("awake")
    eventually(lambda: len(peer.payloads(wire.PING)) > 2)
    a.process.send_signal(signal.SIGUSR1)
    assert int(a.says(r"missed_heartbeats_total=(\d+)")) >= 5
    assert "timed out" not in a.out


def test_a_hanging_dial_fails_and_signals_stay_prompt(connect, server, cleanup):
    server.listen(0)
    cleanup.enter_context(dial(address_of(server)))  # which fills the backlog
    connect(address_of(server), *QUICK).says("no answer within 0.6s")
    b = connect(address_of(server), "--timeout-ms", 600_000)
    b.says("connecting")
    assert (b.stop(), b.out.splitlines()[1:]) == (0, ["chatterd: B shutting down"])


def test_a_closed_or_full_stdout_ends_the_run(listen, cleanup):
    headed = listen(stdout=subprocess.PIPE)
    headed.process.stdout.readline()
    headed.process.stdout.close()
    full = listen(stdout=cleanup.enter_context(open("/dev/full", "wb")))  # noqa: SIM115
    closed = listen(before=["sh", "-c", 'exec "$@" >&-', "sh"])
    for daemon in (headed, full, closed):
        assert daemon.wait() == 1
        assert re.fullmatch("chatterd: error: cannot write to stdout: .*\n", daemon.err)


def test_a_peer_that_half_closes_behind_its_join_still_gets_the_message(listen):
    a = listen("--message", "hello")
    for _ in range(10):
        with dial(a.address) as sock:
            sock.sendall(wire.join("P"))
            sock.shutdown(socket.SHUT_WR)
            assert b"".join(iter(lambda: sock.recv(1000), b"")).endswith(wire.msg("hello"))
