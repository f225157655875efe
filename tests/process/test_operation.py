import base64
import contextlib
import datetime
import glob
import json
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import urllib.request

import pytest

import wire
from keys import Authority, bundle
from processes import PATIENCE, QUICK, dial, eventually, run

FAKETIME = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")


@pytest.fixture
def fake_wall_clock(tmp_path):
    """An environment for a process, and a function that sets that process's wall clock."""
    if not FAKETIME:
        pytest.skip("needs libfaketime")

    def set_clock(spec):
        (tmp_path / "next").write_text(spec)
        (tmp_path / "next").replace(tmp_path / "clock")

    set_clock("+0")
    env = {"LD_PRELOAD": FAKETIME[0], "FAKETIME_TIMESTAMP_FILE": str(tmp_path / "clock")}
    # With its "monotonic fix", a wait for the GIL can stall a process for over half a second.
    env["FAKETIME_FORCE_MONOTONIC_FIX"] = "0"
    return env | {"FAKETIME_NO_CACHE": "1", "DONT_FAKE_MONOTONIC": "1"}, set_clock


def test_a_wall_step_of_a_day_each_way_is_reported_and_harmless(listen, connect, fake_wall_clock):
    env, set_clock = fake_wall_clock
    a = listen(*QUICK, env=env)
    b = connect(a.address, *QUICK, env=env)
    b.says("linked")
    for spec, report in (("+1d", r"\+86400"), ("+0", "-86400")):
        set_clock(spec)
        for daemon in (a, b):
            daemon.says(rf"^chatterd: wall clock stepped by {report}\.000s$")
    assert "timed out" not in a.out + b.out


@pytest.mark.parametrize("step", ["+1d", "-1d"])
def test_a_wall_step_does_not_change_a_wait(start, server, fake_wall_clock, step):
    env, set_clock = fake_wall_clock
    waiting = start("wait", "--peer", f"A@127.0.0.1:{server.getsockname()[1]}", env=env)
    server.accept()[0].close()
    set_clock(step)
    server.accept()[0].close()
    with server.accept()[0] as sock:
        sock.sendall(wire.join("A"))
        assert (waiting.wait(), sock.recv(100)) == (0, b"")


def test_waiting_for_a_file_or_in_vain(start, tmp_path, nobody):
    waiting = start("wait", "--file", tmp_path / "ready")
    result = run("wait", "--peer", f"A@{nobody}", "--budget-ms", 100)
    assert (result.returncode, waiting.process.poll()) == (1, None)
    assert (
        result.stderr
        == f"chatterd: error: A@{nobody} was not ready within 100ms: Connection refused\n"
    )
    (tmp_path / "ready").touch()
    assert waiting.wait() == 0


def test_keygen(tmp_path, listen):
    key = tmp_path / "key.pem"
    assert run("keygen", key).returncode == 0
    content = key.read_bytes()
    assert (run("keygen", key).returncode, key.read_bytes()) == (1, content)
    assert key.stat().st_mode & 0o777 == 0o600
    a = listen("--key", key)
    assert run("wait", "--peer", f"A@{a.address}", "--key", key).returncode == 0
    strict = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    strict.check_hostname = False
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    strict.load_cert_chain(key)
    strict.load_verify_locations(key)
    with strict.wrap_socket(dial(a.address)) as sock:
        assert (sock.version(), sock.recv(7)) == ("TLSv1.3", wire.join("A"))
    key.chmod(0o644)
    refused = listen("--key", key)
    assert (refused.wait(), f"chmod 600 {key}" in refused.err) == (1, True)


def test_a_key_works_in_1970(tmp_path, listen, connect, fake_wall_clock):
    env, set_clock = fake_wall_clock
    run("keygen", key := tmp_path / "key.pem")
    set_clock("@1970-01-02 00:00:00")
    a = listen("--key", key, "--timestamps", env=env)
    connect(a.address, "--key", key, env=env)
    a.says(r"^1970-01-0\dT[\d:.]+Z \d+\.\d{6} chatterd: A linked with B$")


def test_sighup_reloads_certificates_and_keeps_the_links_that_they_allow(tmp_path, listen, connect):
    def flags(files):
        return [word for kind, path in files.items() for word in (f"--tls-{kind}", path)]

    old = Authority(tmp_path)
    files = old.issue("A")
    a = listen(*flags(files))
    b = connect(a.address, *flags(old.issue("B")), stdin=subprocess.PIPE)
    b.says("linked")
    files["cert"].write_text("broken")
    a.process.send_signal(signal.SIGHUP)
    a.says("keeping the old TLS files")
    connect(a.address, "--name", "C", *flags(old.issue("C"))).says("linked")
    trusted = old.path.read_bytes()
    new = Authority(tmp_path)
    new.issue("A")
    bundle(new.path, new.path, trusted)
    a.process.send_signal(signal.SIGHUP)
    a.says("reloaded")
    connect(a.address, "--name", "D", *flags(new.issue("D"))).says("linked")
    b.process.stdin.write(b"still linked\n")
    a.says("from B: still linked")
    assert a.out.count("linked with B") == 1
    bundle(new.path, new.path.read_bytes().removesuffix(trusted))
    a.process.send_signal(signal.SIGHUP)
    a.says("ended the link with [BC]: its key, or whoever signed that, is no longer trusted", 2)
    assert "ended the link with D" not in a.err


def test_json(listen, connect, plain):
    a = listen("--json", *QUICK)
    plain(a.address, "P\x1b").send(wire.msg('"é\u202e\n') + wire.msg(b"\xff"))
    b = connect(a.address, "--json", *QUICK)
    a.says("base64")
    b.says("linked")
    assert a.stop() == 0
    b.says("reconnecting")
    assert a.out.isascii()
    ours, theirs = ([json.loads(line) for line in each.out.splitlines()] for each in (a, b))
    text, binary = (event for event in ours if event["event"] == "message")
    assert (text["peer"], text["text"]) == ("P\x1b", '"é\u202e\n')
    assert base64.b64decode(binary["base64"]) == b"\xff"
    assert (ours[0]["event"], ours[-1]["event"]) == ("listening", "shutting_down")
    assert [event["event"] for event in theirs[:4]] == [
        "connecting",
        "linked",
        "timed_out",
        "reconnecting",
    ]
    assert datetime.datetime.fromisoformat(ours[0]["wall"]).tzinfo is datetime.UTC
    assert ours[0]["mono"] < ours[-1]["mono"]


def test_metrics_and_the_frame_trace(listen, connect):
    a = listen("--metrics", "127.0.0.1:0", "-v")
    url = a.says(r"http://\S+")
    connect(a.address, "--message", "hi")
    a.says("message from B")
    a.says("< JOIN")
    a.says("> JOIN")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        page = response.read()
    assert b"\nchatterd_links 1.0\n" in page
    assert b"\nchatterd_messages_received_total 1.0\n" in page
    assert b"{" not in page
    if shutil.which("promtool"):
        subprocess.run(["promtool", "check", "metrics"], input=page, check=True)


def test_sigusr2_ends_a_backoff_wait(connect, nobody):
    b = connect(nobody, "--backoff-ms", 600_000, "--max-backoff-ms", 600_000)
    b.says("reconnecting")
    b.process.send_signal(signal.SIGUSR2)
    b.says("reconnecting", 2)


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_is_told(listen, plain, tmp_path, cleanup, abstract):
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.settimeout(PATIENCE)
    manager.bind("\0" * abstract + str(tmp_path / "n"))

    def hears(state):
        eventually(lambda: state in manager.recv(1000).decode().split("\n"))

    a = listen(
        env={"NOTIFY_SOCKET": "@" * abstract + str(tmp_path / "n"), "WATCHDOG_USEC": "400000"}
    )
    hears("READY=1")
    plain(a.address)
    hears("STATUS=1 linked")
    hears("WATCHDOG=1")
    a.process.terminate()
    hears("STOPPING=1")


def test_out_of_descriptors_the_listener_keeps_its_links_and_recovers(listen, plain):
    a = listen("--heartbeat-ms", 50, before=["sh", "-c", 'ulimit -n 30; exec "$@"', "sh"])
    early = plain(a.address, "early")
    a.says("linked")
    crowd = [dial(a.address) for _ in range(40)]
    a.says("Too many open files")
    pings = len(early.payloads(wire.PING))
    eventually(lambda: len(early.payloads(wire.PING)) > pings + 6)
    for sock in crowd:
        sock.close()
    plain(a.address, "late")
    a.says("linked with late")
    assert (len(a.err.splitlines()), "timed out" in a.out) == (1, False)


def test_the_soft_descriptor_limit_is_raised(listen):
    a = listen("--max-peers", 100, before=["sh", "-c", 'ulimit -Sn 30; exec "$@"', "sh"])
    a.says("listening")
    with open(f"/proc/{a.process.pid}/limits") as limits:
        assert int(re.search(r"open files\s+(\d+)", limits.read())[1]) > 100


def test_what_a_run_does_not_use_is_not_imported():
    program = "import sys, chatterd_trio.cli.commands.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"anyio", "cryptography", "json", "prometheus_client", "urwid"} & set(loaded)


def test_tls_connections_that_have_ended_leave_no_memory_behind(tmp_path, listen):
    run("keygen", key := tmp_path / "key.pem")
    a = listen("--key", key, "--timeout-ms", 200)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_cert_chain(key)
    context.load_verify_locations(key)
    address, peaks = a.address, []
    for lap in range(1, 11):
        for _ in range(15):
            # On a busy machine, the timeout may cut one off.
            with contextlib.suppress(OSError), context.wrap_socket(dial(address)) as sock:
                sock.sendall(wire.join("P") + wire.frame(wire.WELCOME, bytes(60_000)) * 3)
                sock.recv(1)
        a.says("timed out", 10 * lap)
        peaks.append(a.peak_memory())
    assert peaks[-1] - peaks[2] < 6 << 20
