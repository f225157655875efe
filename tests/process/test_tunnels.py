"""--expose, --forward and --stdio, with real sockets, OpenSSH, curl and a database's client."""

import os
import random
import shlex
import signal
import socket
import struct
import subprocess
import sys
import threading

import pytest

from processes import COMMAND, PATIENCE, QUICK, RELAY, address_of, dial, eventually, needs, run

PIPE = subprocess.PIPE
DATA = random.Random(1).randbytes(3_000_000)


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(1 << 20), b""))


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def port_of(daemon):
    return daemon.says(r"forwarding (\S+) to")


@pytest.fixture
def spawn(cleanup):
    def spawn(*command, **streams):
        process = cleanup.enter_context(subprocess.Popen(list(map(str, command)), **streams))
        cleanup.callback(process.kill)
        return process

    return spawn


@pytest.fixture
def cutting(spawn):
    """An address that leads to another, and cuts each connection after about 300 kB."""

    def cutting(address):
        port = address.rpartition(":")[2]
        relay = spawn(sys.executable, RELAY, port, "--cut-after", 300_000, stdout=PIPE)
        return f"127.0.0.1:{int(relay.stdout.readline())}"

    return cutting


@pytest.fixture
def tunnel(listen, connect, server, cleanup):
    """Both daemons, and a function that gives the two ends of a new connection."""
    a = listen(*QUICK, "--expose", f"t={address_of(server)}")
    b = connect(a.address, *QUICK, "--forward", "0=t")

    def ends():
        near = cleanup.enter_context(dial(port_of(b)))
        far = cleanup.enter_context(server.accept()[0])
        far.settimeout(PATIENCE)
        return near, far

    return a, b, ends


def test_the_answer_after_a_half_close_arrives(tunnel):
    a, b, ends = tunnel
    near, far = ends()
    near.sendall(b"question")
    near.shutdown(socket.SHUT_WR)
    far.sendall(read_all(far).upper())
    far.close()
    assert read_all(near) == b"QUESTION"
    assert (b.stop(), a.stop(), "failed" in a.err + b.err) == (0, 0, False)


@pytest.mark.parametrize("side", [0, 1])
def test_a_reset_crosses_as_a_reset_behind_the_last_words(tunnel, side):
    one, other = tunnel[2]()[:: side or -1]
    one.sendall(b"bye")
    assert other.recv(3, socket.MSG_PEEK) == b"bye"
    reset(one)
    with pytest.raises(ConnectionResetError):
        read_all(other)
    tunnel[1].says(r"a connection to t \(peer A\) failed: Connection reset by peer")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("victim", ["A", "B"])
def test_the_end_of_a_process_is_a_reset_at_both_ends(tunnel, listen, connect, victim, number):
    a, b, ends = tunnel
    both = ends()
    both[1].sendall(b"x")
    assert both[0].recv(1) == b"x"
    (daemon := a if victim == "A" else b).process.send_signal(number)
    daemon.wait()
    listen(addr=a.address) if victim == "A" else connect(a.address)
    for sock in both:
        with pytest.raises(ConnectionResetError):
            read_all(sock)


@pytest.mark.parametrize(
    ("name", "words"), [("t", "Connection refused"), ("x", "nothing is offered")]
)
def test_a_refusal_is_a_reset_and_one_notice(listen, connect, nobody, name, words):
    b = connect(listen("--expose", f"t={nobody}").address, "--forward", f"0={name}")
    for _ in range(3):
        with dial(port_of(b)) as sock, pytest.raises(ConnectionResetError):
            sock.recv(1)
    b.says(words)
    assert b.err.count("failed") == 1


def test_a_listener_reaches_a_unix_socket_of_a_device_that_comes_later(listen, connect, tmp_path):
    a = listen("--forward", "0=B/u")
    with socket.socket(socket.AF_UNIX) as target, dial(port_of(a)) as near:
        target.bind(path := str(tmp_path / "u"))
        target.listen()
        near.sendall(b"early")
        near.shutdown(socket.SHUT_WR)
        connect(a.address, "--expose", f"u={path}")
        with target.accept()[0] as far:
            assert read_all(far) == b"early"


def test_short_connections_leave_no_descriptor(tunnel, server):
    a, b, _ = tunnel
    b.says("linked")

    def descriptors():
        return [len(os.listdir(f"/proc/{daemon.process.pid}/fd")) for daemon in (a, b)]

    before = descriptors()
    for number in range(300):
        with dial(port_of(b)) as near, server.accept()[0] as far:
            near.sendall(b"x")
            assert far.recv(1) == b"x"
            if number % 3 == 0:
                reset(near)
    eventually(lambda: descriptors() == before)
    a.process.send_signal(signal.SIGUSR1)
    a.says("chatterd_streams=0 chatterd_streams_opened_total=300 .*received_bytes_total=300 ")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--expose", "t=h:1", "--plaintext"], "to anyone"),
        (["--expose", "t=h:1@B"], "can take any name"),
        (["--expose", "t"], "NAME=HOST:PORT"),
        (["--expose", "t=h:1", "--expose", "t=h:2"], "twice"),
        (["--forward", "x=t"], "port must be"),
        (["--stdio", "t", "--raw"], "excludes --raw"),
        (["--forward", "1=t", "--once"], "exclude"),
    ],
)
def test_what_cannot_work_is_a_usage_error(flags, words):
    result = run("connect", "--name", "B", "--peer", "A@127.0.0.1:1", *flags)
    assert (result.returncode, words in result.stderr) == (2, True)


@pytest.mark.parametrize("ending", ["clean", "reset", "idle stdin"])
def test_stdio_exits_0_only_for_a_clean_end(listen, connect, server, ending):
    a = listen("--expose", f"t={address_of(server)}")
    b = connect(a.address, "--stdio", "t", stdin=PIPE)
    b.process.stdin.write(b"question")
    if ending != "idle stdin":
        b.process.stdin.close()
    with server.accept()[0] as far:
        far.sendall(far.recv(8).upper())
        b.says("QUESTION")
        if ending == "reset":
            reset(far)
    assert (b.wait(), b.out, bool(b.err)) == (ending == "reset", "QUESTION", ending == "reset")


@needs("curl")
def test_a_download_outlives_cuts(listen, connect, cutting, server):
    def answer():
        with server.accept()[0] as sock:
            sock.recv(9999)
            sock.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + DATA)

    threading.Thread(target=answer, daemon=True).start()
    b = connect(
        cutting(listen("--expose", f"t={address_of(server)}").address), *QUICK, "--forward", "0=t"
    )
    curl = ["curl", "-s", "--noproxy", "*", f"http://{port_of(b)}/"]
    assert subprocess.run(curl, stdout=PIPE, check=True, timeout=PATIENCE).stdout == DATA
    assert b.out.count("reconnecting") > 3


@needs("redis-server", "redis-cli")
def test_a_database_transaction_outlives_cuts(listen, connect, cutting, spawn, tmp_path):
    path = tmp_path / "redis"
    spawn(
        "redis-server", "--port", 0, "--unixsocket", path, "--save", "", stdout=subprocess.DEVNULL
    )
    eventually(path.exists)
    b = connect(cutting(listen("--expose", f"db={path}").address), *QUICK, "--forward", "0=db")
    script = "MULTI\n" + f"APPEND k {'x' * 2000}\n" * 1000 + "EXEC\nSTRLEN k\n"
    client = ["redis-cli", "-p", port_of(b).rpartition(":")[2]]
    result = subprocess.run(client, input=script, stdout=PIPE, text=True, timeout=PATIENCE)
    assert (result.stdout.split()[-1], b.out.count("reconnecting") > 3) == ("2000000", True)


@needs("sshd", "ssh", "scp", "rsync")
def test_ssh_scp_and_rsync_outlive_cuts(listen, cutting, sshd, tmp_path):
    target = f"127.0.0.1:{sshd.port}"
    run("keygen", key := tmp_path / "key")
    address = cutting(listen("--key", key, "--expose", f"ssh={target}").address)
    proxy = [
        *COMMAND,
        "connect",
        "--name",
        "B",
        "--peer",
        f"A@{address}",
        "--key",
        str(key),
        *QUICK,
    ]
    (config := sshd.config).write_text(
        f"ProxyCommand {shlex.join(proxy)} --stdio ssh\n{config.read_text()}"
    )
    (source := tmp_path / "in").write_bytes(DATA)

    def output(*command, **more):
        result = subprocess.run(command, capture_output=True, timeout=PATIENCE, **more)
        assert (result.returncode, result.stderr) == (0, b"")
        return result.stdout

    assert output("ssh", "-F", config, "far", "cat", input=DATA) == DATA
    output("scp", "-F", config, source, f"far:{tmp_path}/by-scp")
    output("rsync", "-e", f"ssh -F {config}", f"far:{source}", tmp_path / "by-rsync")
    assert {(tmp_path / name).read_bytes() for name in ("by-scp", "by-rsync")} == {DATA}
