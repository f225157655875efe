"""--state and --follow, with real kills and the real logrotate."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from processes import QUICK, eventually, run

PIPE = subprocess.PIPE
RAW = ["--raw", *QUICK]


def holds(path, data):
    eventually(lambda: path.is_file() and path.stat().st_size >= len(data))
    assert path.read_bytes() == data


def kill(daemon):
    daemon.process.kill()
    daemon.process.wait()


@pytest.fixture
def collector(listen, tmp_path):
    options = [*RAW, "--state", tmp_path / "a", "--output", tmp_path / "out/{peer}/{source}"]
    return lambda **more: listen(*options, **more)


@pytest.fixture
def shipper(connect, tmp_path):
    options = [*RAW, "--fast-redial", "--state", tmp_path / "b", "--follow", tmp_path / "*.log"]
    return lambda address, *more: connect(address, *options, *more)


@pytest.mark.skipif(not shutil.which("logrotate"), reason="needs logrotate")
@pytest.mark.parametrize(
    "rules", ["create", "copytruncate", "create\ncompress", "create\ncompress\ndelaycompress"]
)
def test_each_line_arrives_once_through_logrotate_and_kills(collector, shipper, tmp_path, rules):
    log, rng, written = tmp_path / "app.log", random.Random(1), b""
    (config := tmp_path / "rules").write_text(f"{log} {{\nrotate 20\n{rules}\n}}\n")

    def write_and_rotate():
        nonlocal written
        lines = b"".join(b"%d %d\n" % (len(written), number) for number in range(30_000))
        with log.open("ab") as file:
            file.write(lines)
        written += lines
        time.sleep(rng.random() / 20)
        subprocess.run(["logrotate", "-f", "-s", tmp_path / "status", config], check=True)

    log.write_bytes(written := b"first\n")
    a = collector()
    b = shipper(address := a.address)
    holds(tmp_path / "out/B/app.log", written)
    for _ in range(2):
        write_and_rotate()
        kill(b)
        write_and_rotate()
        write_and_rotate()
        b = shipper(address)
        b.says("linked")
        kill(a)
        write_and_rotate()
        a = collector(addr=address)
    holds(tmp_path / "out/B/app.log", written)
    assert (b.stop(), a.stop(), "lost" in b.err.replace("lost the connection", "")) == (0, 0, False)


def test_files_that_are_deleted_in_an_outage_are_in_the_spool(collector, shipper, nobody, tmp_path):
    b, log = shipper(nobody), tmp_path / "app.log"
    descriptors = f"/proc/{b.process.pid}/fd"

    def held():
        return [os.path.realpath(f"{descriptors}/{fd}") for fd in os.listdir(descriptors)]

    for number in range(5):
        log.write_bytes(b"%d\n" % number * 1000)
        eventually(lambda: str(log) in held())
        log.unlink()
    eventually(lambda: not any("app.log" in path for path in held()))
    assert (b.stop(), "5000 lines safe in the spool" in b.err) == (0, True)
    shipper(collector().address)
    holds(tmp_path / "out/B/app.log", b"".join(b"%d\n" % number * 1000 for number in range(5)))


def test_a_file_that_cannot_be_written_holds_up_no_other_of_its_peer(collector, shipper, tmp_path):
    (blocked := tmp_path / "out/B/bad.log").mkdir(parents=True)
    (tmp_path / "bad.log").write_bytes(much := (b"x" * 99 + b"\n") * 100_000)
    b = shipper((a := collector()).address, "--spool-bytes", 2_000_000)
    a.says("cannot write")
    b.says("the spool is full")
    (tmp_path / "good.log").write_bytes(much)
    holds(tmp_path / "out/B/good.log", much)
    blocked.rmdir()
    holds(blocked, much)


def test_a_second_owner_exits_1(shipper, nobody):
    shipper(nobody).says("connecting")
    assert ((second := shipper(nobody)).wait(), "in use" in second.err) == (1, True)


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--exit-on-eof"], 1)])
def test_stopping_says_what_is_in_the_spool(listen, connect, nobody, tmp_path, flags, status):
    b = connect(nobody, "--state", tmp_path / "b", *RAW, *flags, stdin=PIPE)
    b.process.stdin.write(b"1\n2\n")
    b.says("reconnecting", 2)
    assert (b.stop(), "2 lines safe in the spool" in b.err) == (status, True)
    a = listen(*RAW, "--once")
    assert connect(a.address, "--state", tmp_path / "b", "--exit-on-eof").wait() == 0
    assert (a.wait(), a.out) == (0, "1\n2\n")


def test_a_file_on_stdin_goes_on_from_its_place(collector, connect, tmp_path):
    (path := tmp_path / "in").write_bytes(data := b"".join(b"%d\n" % n for n in range(3_000_000)))
    a, out = collector(), tmp_path / "out/B/stdin"
    options = [*RAW, "--state", tmp_path / "b", "--exit-on-eof", "--spool-bytes", 500_000]
    for is_killed in (True, False, False):
        with path.open("rb") as stdin:
            b = connect(a.address, *options, stdin=stdin)
        if is_killed:
            eventually(lambda: out.exists() and out.stat().st_size)
            kill(b)
        else:
            assert (b.wait(), out.read_bytes() == data) == (0, True)


@pytest.mark.parametrize(
    "flags",
    [["--follow", "x"], ["--spool-bytes", "9"], ["--state", "s", "--follow", "x", "--once"]],
)
def test_options_that_do_not_go_together(flags):
    result = run("connect", "--name", "B", "--peer", "A@127.0.0.1:1", *flags)
    assert (result.returncode, flags[-2] in result.stderr or "--once" in result.stderr) == (2, True)


class Copy:
    def __init__(self, listen, connect, folder, is_download):
        self.source, self.out = folder / "in", folder / "copy"
        self.source.write_bytes(random.Random(1).randbytes(1 << 20) * 200 + b"end")
        self._listen, self._connect, self._folder = listen, connect, folder
        self._is_download, self._address = is_download, "127.0.0.1:0"

    def _start(self, listens, *options, **streams):
        state = ["--state", self._folder / str(listens), *RAW]
        if not listens:
            return self._connect(self._address, *state, *options, **streams)
        daemon = self._listen(*state, *options, addr=self._address, **streams)
        self._address = daemon.address
        return daemon

    def sender(self):
        with self.source.open("rb") as stdin:
            return self._start(self._is_download, "--exit-on-eof", stdin=stdin)

    def receiver(self):
        return self._start(not self._is_download, "--once", "--output", self.out)

    def both(self):
        if self._is_download:
            return self.sender(), self.receiver()
        return (self.receiver(), self.sender())[::-1]

    def begun(self):
        sender, receiver = self.both()
        eventually(lambda: self.out.exists() and self.out.stat().st_size > 5 << 20)
        sender.process.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        return sender, receiver

    def is_whole(self):
        return self.out.read_bytes() == self.source.read_bytes()


@pytest.fixture(params=["upload", "download"])
def copy(request, listen, connect, tmp_path):
    yield (copy := Copy(listen, connect, tmp_path, request.param == "download"))
    for path in (copy.source, copy.out):
        path.unlink(missing_ok=True)


def test_a_copy_goes_on_where_it_was_and_never_doubles(copy):
    for daemon in copy.begun():
        kill(daemon)
    for _ in range(2):
        before = copy.out.stat()
        assert ([daemon.wait() for daemon in copy.both()], copy.is_whole()) == ([0, 0], True)
    assert copy.out.stat().st_mtime_ns == before.st_mtime_ns


@pytest.mark.parametrize("victim", ["sender", "receiver"])
def test_a_copy_outlives_either_end(copy, victim):
    ends = dict(zip(["sender", "receiver"], copy.begun(), strict=True))
    kill(ends[victim])
    ends[victim] = getattr(copy, victim)()
    ends["sender"].process.send_signal(signal.SIGCONT)
    assert ([daemon.wait() for daemon in ends.values()], copy.is_whole()) == ([0, 0], True)


@pytest.mark.parametrize("keeps_its_time", [False, True])
def test_a_copy_refuses_a_file_that_has_changed(copy, keeps_its_time):
    sender, receiver = copy.begun()
    kill(sender)
    receiver.stop()
    before = copy.source.stat()
    with copy.source.open("r+b") as file:
        os.pwrite(file.fileno(), b"changed", 100_000)
    if keeps_its_time:
        os.utime(copy.source, ns=(before.st_atime_ns, before.st_mtime_ns))
    for daemon in copy.both():
        assert (daemon.wait(), "input has changed: delete" in daemon.err) == (1, True)
    copy.out.unlink()
    assert ([daemon.wait() for daemon in copy.both()], copy.is_whole()) == ([0, 0], True)


def test_lines_in_the_spool_are_not_lost_under_a_copy_nor_joined(
    listen, connect, feed, nobody, tmp_path
):
    state = ["--state", tmp_path / "b", *RAW]
    b = connect(nobody, *state, stdin=feed(b"one\ntwo"))
    b.says("reconnecting", 2)
    assert b.stop() == 0
    a = listen(*RAW, "--once", "--state", tmp_path / "a", "--output", out := tmp_path / "out")
    b = connect(a.address, *state, "--exit-on-eof", stdin=feed(b"three\n"))
    assert (b.wait(), a.wait(), out.read_bytes()) == (0, 0, b"one\ntwo\nthree\n")


def test_a_start_that_fails_after_a_kill_does_no_harm(shipper, listen, nobody, tmp_path):
    (b := shipper(nobody)).says("connecting")
    kill(b)
    assert listen("--state", tmp_path / "b").wait() == 1
    shipper(nobody).says("connecting")
