"""An operator's day, through the command."""

import json
import os
import signal
import socket
import stat
import subprocess

import pytest

from processes import METRICS, QUICK, eventually, fetch, metrics_address, run

PIPE = subprocess.PIPE


def test_a_device_is_let_in_by_its_own_key_until_it_is_revoked(listen, connect, tmp_path):
    fleet, revoked = tmp_path / "fleet.pem", tmp_path / "revoked"
    assert run("keygen", fleet, "--authority").returncode == 0
    for name in "AB":
        assert run("keygen", tmp_path / name, "--name", name, "--signed-by", fleet).returncode == 0
    facts = dict(
        line.split(": ") for line in run("keygen", "--show", tmp_path / "B").stdout.splitlines()
    )
    assert (facts["kind"], facts["name"]) == ("device", "B")
    assert f"fingerprint: {facts['authority']}" in run("keygen", "--show", fleet).stdout
    fleet.unlink()
    revoked.touch()
    a = listen("--key", tmp_path / "A", "--revoked", revoked, "--expose", "x=127.0.0.1:1@B")
    impostor = connect(a.address, "--key", tmp_path / "B", "--name", "C")
    assert (impostor.wait(), "is for B, not for the name C" in impostor.err) == (1, True)
    connect(a.address, "--key", tmp_path / "B", *QUICK)
    a.says("linked with B")
    revoked.write_text(facts["fingerprint"])
    a.process.send_signal(signal.SIGHUP)
    a.says("ended the link with B: its key is revoked")
    a.says("rejected a connection from .*revoked")
    revoked.write_text("B stolen")
    a.process.send_signal(signal.SIGHUP)
    a.says("(?s)no longer revoked: 'sha256:.*revoked: 'B stolen', but we know no peer")


def test_a_unix_socket_is_an_address(listen, connect, feed, tmp_path, nobody):
    path, send = tmp_path / "a@b", ["--raw", "--exit-on-eof"]
    killed = listen(addr=f"unix:{path}", umask=0)
    killed.says("listening on unix:")
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    assert "in use" in run("listen", "--name", "A", "--addr", f"unix:{path}").stderr
    killed.process.kill()
    killed.process.wait()
    a = listen("--raw", addr=f"unix:{path}")
    assert connect(f"{nobody},unix:{path}", *send, stdin=feed(b"hi\n")).wait() == 0
    assert (a.stop(), a.out, path.exists()) == (0, "hi\n", False)
    path.write_text("precious")
    assert (listen(addr=f"unix:{path}").wait(), path.read_text()) == (1, "precious")


def test_a_hung_collector_is_left_for_the_next(listen, connect):
    first, second = listen("--raw", *QUICK), listen("--raw", *QUICK)
    b = connect(f"{first.address},{second.address}", *QUICK, stdin=PIPE)
    b.says(f"reached A at {first.address}")
    first.process.send_signal(signal.SIGSTOP)
    b.process.stdin.write(b"hi\n")
    second.says("^hi$")


def test_status_shows_the_worst_first(listen, connect, feed):
    a = listen("--json-input", "--raw", *QUICK, *METRICS, stdin=PIPE, stdout=PIPE)
    connect(a.address, "--name", "fine\x1b", *QUICK)
    connect(a.address, "--name", "behind", *QUICK, stdin=feed((b"x" * 99 + b"\n") * 30_000))
    a.process.stdin.write(b'{"to": "away", "text": "hi"}\n')

    def peers():
        found = json.loads(run("status", metrics_address(a), "--json").stdout)["peers"]
        return len(found) == 3 and (found[1]["backlog_age"] or 0) > 1 and found

    assert [each["name"] for each in eventually(peers)] == ["away", "behind", "fine\x1b"]
    assert eventually(lambda: fetch(a, "/healthz") == (503, "stdout is blocked\n"))
    title, headings, *rows = run("status", metrics_address(a)).stdout.splitlines()
    assert (title, headings.split()[0]) == ("A: stdout is blocked, 2 linked, 1 absent", "PEER")
    assert rows[0].split() == ["away", "absent", "-", "-", "-", "1", "-", "-", "0", "0"]
    assert rows[2].startswith("fine\\x1b  linked  127.0.0.1:")


def test_status_says_what_is_wrong_with_an_address(listen, nobody):
    for address, why in [(nobody, "Connection refused"), (listen().address, "--metrics address")]:
        result = run("status", address)
        assert (result.returncode, why in result.stderr) == (1, True)


def test_watch_goes_on(listen, start):
    a = listen(*METRICS)
    watcher = start("status", f"http://{metrics_address(a)}/metrics", "--watch", "--json")
    watcher.says('"healthy": true')
    a.stop()
    watcher.says("cannot get the status")
    assert watcher.process.poll() is None


def test_health_follows_the_link_the_spool_and_the_output(listen, connect, nobody, feed, tmp_path):
    full = ["--state", tmp_path / "state", "--spool-bytes", "1K"]
    b = connect(nobody, *QUICK, *METRICS, *full, stdin=feed(b"x\n" * 500_000))
    eventually(lambda: fetch(b, "/healthz")[1].startswith("the spool is full\nno link for"))
    (output := tmp_path / "out").mkdir()
    a = listen("--raw", "--output", output, *METRICS)
    assert (fetch(a, "/healthz"), fetch(a, "/healthz?x", "HEAD")) == ((200, "ok\n"), (200, ""))
    c = connect(a.address, *METRICS, stdin=feed(b"x\n"))
    eventually(
        lambda: fetch(a, "/healthz") == (503, "cannot write to the output: Is a directory\n")
    )
    output.rmdir()
    eventually(lambda: fetch(a, "/healthz")[0] == fetch(c, "/healthz")[0] == 200)
    assert (fetch(a, "/status", "POST")[0], fetch(a, "/")[0]) == (405, 404)
    with socket.create_connection(metrics_address(a).split(":")) as sock:
        sock.sendall(b"\x16\x03\x01 nonsense\r\n\r\n")
        assert sock.recv(99).startswith(b"HTTP/1.1 400")


JSON_INPUT = """\ufeff{"to": "B", "text": "for B, é"}\r
not JSON

{"text": "for all"}
{"To": "B", "text": "a typo"}
{"to": null, "text": "a hole"}
{"to": "", "text": "no name"}
{"to": "C", "text": "for C", "id": 7}"""


@pytest.mark.parametrize("has_state", [False, True])
def test_json_input_speaks_to_one_device_also_while_it_is_away(
    listen, connect, feed, tmp_path, has_state
):
    state = ["--state", tmp_path / "state"] * has_state
    a = listen("--json-input", "--exit-on-eof", *state, stdin=feed(JSON_INPUT.encode()))
    b = connect(a.address, "--raw")
    b.says("for all")
    c = connect(a.address, "--raw", "--name", "C")
    assert (a.wait(), b.out, c.out) == (1, "for B, é\nfor all\n", "for C\n")
    assert [line.split()[2] for line in a.err.splitlines() if "was not sent" in line] == list(
        "2567"
    )


@pytest.mark.parametrize("form", [["--json-input"], []])
def test_a_stop_beside_a_full_spool_stores_what_was_read(listen, cleanup, tmp_path, form):
    line = '{"to": "B", "text": "of no round length"}'
    flood = cleanup.enter_context(subprocess.Popen(["yes", line], stdout=subprocess.PIPE))
    cleanup.callback(flood.kill)
    a = listen(*form, "--state", tmp_path, "--spool-bytes", "64K", stdin=flood.stdout)
    a.says("the spool is full")
    a.stop()
    assert "unconfirmed" not in a.err
    assert flood.stdout.readline().decode().strip() == line


def test_endless_bad_input_holds_up_no_peer(listen, connect, cleanup):
    flood = cleanup.enter_context(subprocess.Popen(["yes", ""], stdout=subprocess.PIPE))
    cleanup.callback(flood.kill)
    a = listen("--json-input", stdin=flood.stdout)
    connect(a.address, "--message", "still there")
    a.says("from B: still there")


def test_the_manual_and_the_completion_come_from_the_parser(tmp_path):
    page = run("man").stdout
    assert all(word in page for word in (".TH", "metered", "EXIT STATUS", "SIGHUP"))
    (script := tmp_path / "script").write_text(run("completion", "bash").stdout)
    complete = f"""source {script}; COMP_WORDS=(chatterd-trio connect --mete); COMP_CWORD=2
        $(complete -p chatterd-trio | sed 's/.*-F //; s/ .*//'); echo $COMPREPLY"""
    assert (
        subprocess.check_output(["bash", "-c", complete], env=os.environ, text=True)
        == "--metered\n"
    )
