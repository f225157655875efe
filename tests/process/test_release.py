"""The last release and today's code, linked in both roles. CI installs it, and names it here."""

import os
import random
import subprocess
import sys

import pytest

from processes import COMMAND, QUICK, RELAY

RELEASED = os.environ.get("CHATTERD_RELEASED_COMMAND")

pytestmark = pytest.mark.skipif(not RELEASED, reason="needs CHATTERD_RELEASED_COMMAND")


@pytest.fixture(params=["listens", "connects"])
def commands(request):
    """The listener's and the connector's."""
    return [[RELEASED], COMMAND][:: 1 if request.param == "listens" else -1]


@pytest.mark.parametrize("secure", [False, True])
def test_a_transfer_through_cuts(listen, connect, feed, cleanup, tmp_path, commands, secure):
    subprocess.run([RELEASED, "keygen", tmp_path / "key"], check=True, capture_output=True)
    options = ["--raw", *QUICK, *["--key", tmp_path / "key"] * secure]
    data = random.Random(1).randbytes(12_000_000)
    a = listen("--once", *options, command=commands[0])
    command = [sys.executable, RELAY, a.address.split(":")[1], "--cut-after", "1000000"]
    relay = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    cleanup.callback(relay.kill)
    address = f"127.0.0.1:{int(relay.stdout.readline())}"
    options += ["--exit-on-eof", "--fast-redial"]
    b = connect(address, *options, stdin=feed(data), command=commands[1])
    assert (b.wait(), a.wait()) == (0, 0)
    assert a.out_path.read_bytes() == data


def test_a_room_that_restarts(listen, connect, commands):
    a = listen("--relay", *QUICK, command=commands[0])
    b = connect(a.address, *QUICK, stdin=subprocess.PIPE, command=commands[1])
    c = connect(a.address, *QUICK, "--name", "C", command=commands[1])
    for text in ("before", "after"):
        a.says("linked", 2)
        b.process.stdin.write(f"{text}\n".encode() * 50_000)
        c.says(f"C message from B: {text}", 50_000)
        assert a.stop() == 0
        a = listen("--relay", *QUICK, addr=a.address, command=commands[0])


def test_a_spool_is_delivered_to_it_and_followed_files_are_refused(listen, connect, feed, tmp_path):
    a, state = listen("--raw", command=[RELEASED]), ["--state", tmp_path / "b"]
    assert connect(a.address, *state, "--exit-on-eof", stdin=feed(b"one\n")).wait() == 0
    (tmp_path / "app.log").write_text("two\n")
    b = connect(a.address, *state, "--follow", tmp_path / "app.log")
    assert (b.wait(), "cannot take followed files" in b.err, a.out) == (1, True, "one\n")


def test_it_carries_no_streams_and_that_is_said(listen, connect):
    b = connect(listen(command=[RELEASED]).address, "--stdio", "ssh")
    assert (b.wait(), "too old" in b.err) == (1, True)
