"""Shippers and collectors tear no line, and confirm none that is not kept."""

import os
import re
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest

import wire
from chatterd_trio import generate_key
from processes import QUICK, eventually

PIPE = subprocess.PIPE


def numbered(count, size=59):
    return b"".join(b"%0*d\n" % (size - 1, number) for number in range(count))


def test_a_stopped_shipper_leaves_its_input_at_the_start_of_a_line(listen, connect, feed):
    a = listen("--raw", stdout=PIPE)
    data = numbered(1_000_000)
    b = connect(a.address, "--raw", stdin=(source := feed(data)))
    got = a.process.stdout.read(1)
    b.process.terminate()
    reader = threading.Thread(target=lambda: rest.append(a.process.stdout.read()))
    rest = []
    reader.start()
    assert (b.wait(), a.stop()) == (0, 0)
    reader.join()
    assert got + rest[0] == data[: os.lseek(source.fileno(), 0, os.SEEK_CUR)]
    assert rest[0].endswith(b"\n")


def test_half_a_line_is_counted_and_not_sent(listen, connect):
    a = listen("--raw")
    b = connect(a.address, "--raw", stdin=PIPE)
    b.process.stdin.write(b"1\nunfinished")
    a.says("^1")
    assert (b.stop(), a.stop(), a.out) == (1, 0, "1\n")
    assert b.err.endswith("error: 1 line unconfirmed\n")


def read_slowly(stream, into):
    while data := stream.read(5000):
        into += data
        time.sleep(0.01)


@pytest.mark.parametrize("form", [["--raw"], []])
@pytest.mark.parametrize(("count", "size"), [(100_000, 59), (4, 1_500_000)])
def test_a_stopped_collector_ends_its_line_and_confirms_just_that(
    listen, connect, feed, form, count, size
):
    data, got = numbered(count, size), bytearray()
    a = listen(*form, *QUICK, stdout=PIPE)
    address = a.address if form else a.process.stdout.readline().split()[-1].decode()
    b = connect(address, "--raw", "--exit-on-eof", *QUICK, stdin=feed(data))
    reader = threading.Thread(target=read_slowly, args=[a.process.stdout, got])
    reader.start()
    eventually(lambda: len(got) > 20_000)
    assert a.stop() == 0
    reader.join()
    again = listen("--raw", *QUICK, addr=address)
    assert (b.wait(), again.stop()) == (0, 0)
    if not form:
        assert got.endswith(b"\nchatterd: A shutting down\n")
        got = b"".join(re.findall(rb"from B: (.*\n)", got))
    assert 0 < len(got) < len(data)
    assert got + again.out_path.read_bytes() == data


def test_a_stopped_collector_prints_all_from_a_plain_peer_while_stdout_moves(listen, plain):
    a, got = listen("--raw", "-v", stdout=PIPE), bytearray()
    lines = numbered(30_000).splitlines()
    plain(a.address).send(b"".join(map(wire.msg, lines)) + wire.frame(wire.WELCOME))
    a.says("< WELCOME")
    a.process.terminate()
    read_slowly(a.process.stdout, got)
    assert (a.wait(), got.splitlines()) == (0, lines)


def test_lines_of_3_mib_never_mix(listen, connect, feed):
    a = listen("--raw")
    lines = [letter * (3 << 20) + b"\n" for letter in (b"x", b"y")]
    shippers = [
        connect(a.address, "--raw", "--exit-on-eof", stdin=feed(line * 8)) for line in lines
    ]
    assert [shipper.wait() for shipper in shippers] == [0, 0]
    assert sorted(a.out_path.read_bytes().splitlines(keepends=True)) == sorted(lines * 8)


def test_a_line_beyond_the_limit_gets_one_notice(listen, connect, feed):
    a = listen("--raw")
    b = connect(a.address, "--raw", "--exit-on-eof", stdin=feed(data := bytes(40 << 20) + b"\n"))
    assert (b.wait(), a.out_path.read_bytes() == data) == (0, True)
    assert b.err.count("over 15.5 MiB") == 1


def test_nothing_is_confirmed_into_a_deleted_file(listen, connect):
    a = listen("--raw")
    b = connect(a.address, stdin=PIPE)
    b.process.stdin.write(b"kept\n")
    a.says("^kept")
    a.out_path.unlink()
    b.process.stdin.write(b"lost\n")
    assert (a.wait(), b.stop()) == (1, 1)
    assert a.err.endswith("error: cannot write to stdout: its file has been deleted\n")
    assert b.err.endswith("error: 1 line unconfirmed\n")


def test_a_stdout_that_never_had_a_name_is_fine(listen, connect, feed, cleanup):
    unnamed = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    a = listen("--raw", "--once", stdout=unnamed)
    assert (connect(a.address, "--exit-on-eof", stdin=feed(b"1\n")).wait(), a.wait()) == (0, 0)


@pytest.mark.parametrize("flags", [[], ["--exit-on-eof"]])
def test_a_named_fifo_is_read_for_one_writer_after_another(listen, connect, tmp_path, flags):
    os.mkfifo(fifo := tmp_path / "fifo")
    a = listen("--raw")
    b = connect(a.address, *flags, before=["sh", "-c", f'exec "$@" <{fifo}', "sh"])
    for line in ["one\n"] if flags else ["one\n", "two", "three\n"]:
        fifo.write_text(line)
        a.says(line)
    assert (b.wait() if flags else b.stop()) == 0
    assert a.out == ("one\n" if flags else "one\ntwo\nthree\n")


def test_a_collector_that_appends_does_not_join_an_earlier_runs_last_line(
    listen, connect, feed, cleanup, tmp_path
):
    (log := tmp_path / "all.log").write_text("no line end")
    a = listen("--raw", stdout=cleanup.enter_context(log.open("ab")))
    assert connect(a.address, "--exit-on-eof", stdin=feed(b"next\n")).wait() == 0
    assert log.read_text() == "no line end\nnext\n"


def test_a_full_buffer_in_an_outage_is_announced_once_and_so_is_its_end(listen, connect, feed):
    a = listen("--raw", *QUICK)
    address = a.address
    a.stop()
    options = "--exit-on-eof", "--buffer-bytes", 100_000, *QUICK
    b = connect(address, *options, stdin=feed(numbered(50_000)))
    b.says("buffer is full")
    b.says("reconnecting", b.out.count("reconnecting") + 10)
    listen("--raw", *QUICK, addr=address)
    assert b.wait() == 0
    assert re.findall("the buffer (is full|has room)", b.err) == ["is full", "has room"]


def test_the_documented_units_ship_a_log(start, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "operating.md").read_text().replace("\\\n", "")
    collect, ship = re.findall("^ExecStart=/usr/local/bin/chatterd-trio (.*)", page, re.M)
    ours = {"/var/": f"{tmp_path}/", "/etc/chatterd/": f"{tmp_path}/", "%H": "web1", "9464": "0"}

    def run_unit(line, more):
        for documented, local in (ours | more).items():
            line = line.replace(documented, local)
        return start(*line.split())

    generate_key(tmp_path / "link.pem")
    a = run_unit(collect, {"0.0.0.0:9000": "127.0.0.1:0"})
    run_unit(ship, {"logs.example.net:9000": a.address}).says("linked")
    (tmp_path / "log/app").mkdir(parents=True)
    (tmp_path / "log/app/x.log").write_text("one\n")
    out = tmp_path / "log/collected/web1/x.log"
    eventually(lambda: out.exists() and out.read_text() == "one\n")
