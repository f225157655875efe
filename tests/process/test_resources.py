"""Descriptors, memory and imports."""

import contextlib
import re
import ssl
import subprocess
import sys

import wire
from processes import dial, eventually, run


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
