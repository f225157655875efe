"""--output: messages go to files, and are confirmed when they are on disk."""

import json
import os
import signal
import subprocess

import pytest

import wire
from processes import QUICK, eventually, run

PIPE = subprocess.PIPE
SEND = ["--raw", "--exit-on-eof", *QUICK]
LINES = b"".join(b"%d\n" % number for number in range(1_000_000))


def holds(path, data):
    eventually(lambda: path.is_file() and path.read_bytes() == data)


def test_each_peer_gets_a_file_whatever_its_name(listen, connect, feed, tmp_path):
    a = listen("--raw", "--output", tmp_path / "logs/{peer}/{source}")
    for name in ("web1", "../../x", ".."):
        assert connect(a.address, *SEND, "--name", name, stdin=feed(LINES)).wait() == 0
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.glob("logs/*/*")}
    assert written == {"logs/web1/stdin", "logs/%2E.%2F..%2Fx/stdin", "logs/%2E./stdin"}
    assert {(tmp_path / path).read_bytes() for path in written} == {LINES}
    assert (a.stop(), a.out) == (0, "")


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_the_other_forms_keep_their_events_on_stdout(listen, connect, feed, tmp_path, form):
    a = listen(*form, "--output", path := tmp_path / "all")
    assert connect(a.address, *SEND, stdin=feed(b"hi\n")).wait() == 0
    a.says("finished")
    text = json.loads(path.read_text())["text"] if form else path.read_text()
    assert (text, "hi" in a.out.replace("finished", "")) == (
        "hi" if form else "chatterd: A message from B: hi\n",
        False,
    )


@pytest.mark.parametrize("how", ["rename", "delete", "truncate"])
def test_it_goes_on_at_the_path_after_a_rotation(listen, connect, feed, tmp_path, how):
    a = listen("--raw", "--output", path := tmp_path / "all")
    # A line is readable before it is synced, and is written again if its file goes in between.
    assert connect(a.address, *SEND, stdin=feed(b"before\n")).wait() == 0
    rotations = {"rename": lambda: path.rename(tmp_path / "old"), "delete": path.unlink}
    rotations.get(how, lambda: os.truncate(path, 0))()
    a.process.send_signal(signal.SIGHUP)
    assert connect(a.address, *SEND, stdin=feed(b"after\n")).wait() == 0
    assert (path.read_bytes(), a.stop()) == (b"after\n", 0)


def test_a_file_that_cannot_be_written_holds_up_only_its_own_lines(listen, connect, feed, tmp_path):
    (tmp_path / "B").mkdir()
    a = listen("--raw", "--output", tmp_path / "{peer}")
    blocked = connect(a.address, *SEND, stdin=feed(LINES * 3))
    a.says("cannot write to .*/B for now: Is a directory")
    assert connect(a.address, *SEND, "--name", "C", stdin=feed(LINES * 3)).wait() == 0
    (tmp_path / "B").rmdir()
    assert (blocked.wait(), (tmp_path / "B").read_bytes()) == (0, LINES * 3)
    assert (a.err.count("cannot write"), a.err.count("again")) == (1, 1)


def test_a_stopped_collector_has_confirmed_just_what_it_wrote(listen, connect, feed, tmp_path):
    a = listen("--raw", *QUICK, "--output", path := tmp_path / "all")
    b = connect(a.address, *SEND, stdin=PIPE)
    source = subprocess.Popen(["cat"], stdin=feed(LINES * 20), stdout=b.process.stdin)
    b.process.stdin.close()
    eventually(lambda: path.exists() and path.stat().st_size)
    assert a.stop() == 0
    listen("--raw", *QUICK, "--output", path, addr=a.address)
    assert (b.wait(), source.wait(), path.read_bytes() == LINES * 20) == (0, 0, True)


def test_lines_from_a_plain_peer_that_cannot_be_written_are_an_error(listen, plain, tmp_path):
    a = listen("--raw", "--output", tmp_path)
    plain(a.address).send(wire.msg("lost"))
    a.says("cannot write")
    assert a.stop() == 1
    assert a.err.endswith("error: 1 line from plain peers could not be written\n")


@pytest.mark.parametrize("data", [b"", LINES + b"no end"], ids=len)
def test_a_transfer_replaces_its_file(listen, connect, feed, tmp_path, data):
    (path := tmp_path / "out").write_bytes(b"an earlier copy")
    a = listen("--raw", "--once", "--output", path)
    assert (connect(a.address, *SEND, stdin=feed(data)).wait(), a.wait()) == (0, 0)
    assert path.read_bytes() == data


def test_a_transfer_whose_file_is_taken_away_fails(listen, connect, tmp_path):
    a = listen("--raw", "--once", "--output", path := tmp_path / "out")
    b = connect(a.address, *SEND, stdin=PIPE)
    b.process.stdin.write(b"one\n")
    holds(path, b"one\n")
    path.unlink()
    b.process.stdin.write(b"two\n")
    assert (a.wait(), b.stop()) == (1, 1)
    assert "went while it was being written" in a.err


def test_a_bad_template_is_a_usage_error():
    result = run("listen", "--name", "A", "--addr", "127.0.0.1:0", "--output", "{host}")
    assert (result.returncode, "no other field" in result.stderr) == (2, True)
