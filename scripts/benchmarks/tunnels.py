"""A forwarded TCP port, with tunnel_target.py behind it. Every run checks the bytes delivered.

A contender gets the target's port and the relay's options, and returns the port to connect to.
"""

import contextlib
import os
import random
import shutil
import socket
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xxhash

from . import harness
from .harness import SCRATCH, free_port, serve
from .tunnel_target import ECHO, SINK

FAR = ("--delay-ms", 25)
NARROW = ("--rate", 1_000_000)
MEGABYTE = 1_000_000

SSHD_SETTINGS = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/ssh-host
AuthorizedKeysFile {folder}/ssh-user.pub
AuthenticationMethods publickey
PermitOpen 127.0.0.1:{target}
MaxSessions 0
PidFile none
# The scratch folder lies in one that all may write to.
StrictModes no
"""


def _through(path, port):
    return harness.relay(port, *path) if path else port


def direct(target, path):
    """What the source, the sink and the path allow."""
    return _through(path, target)


def ours(target, path):
    port, local, key = free_port(), free_port(), ["--key", harness.key_file()]
    serve(port, harness.listen(port, *key, "--expose", f"t=127.0.0.1:{target}"))
    serve(local, harness.connect(_through(path, port), *key, "--forward", f"127.0.0.1:{local}=t"))
    return local


def _ssh_key(name):
    if not (key := SCRATCH / name).exists():
        assert harness.spawn("ssh-keygen", "-t", "ed25519", "-N", "", "-f", key).wait() == 0
    return key


def ssh(target, path):
    if (sshd := shutil.which("sshd")) is None:  # it insists on being run by its full path
        raise harness.Missing("sshd")
    if os.getuid() == 0 and not Path("/run/sshd").is_dir():
        raise harness.Missing("/run/sshd")
    port, local = free_port(), free_port()
    host_key, user_key = _ssh_key("ssh-host"), _ssh_key("ssh-user")
    (SCRATCH / "ssh-known").write_text("bench " + host_key.with_suffix(".pub").read_text())
    (SCRATCH / "conf").write_text(SSHD_SETTINGS.format(port=port, target=target, folder=SCRATCH))
    serve(port, [sshd, "-D", "-e", "-f", SCRATCH / "conf"])
    settings = [
        "BatchMode=yes",
        "IdentityAgent=none",
        "HostKeyAlias=bench",
        f"UserKnownHostsFile={SCRATCH}/ssh-known",
    ]
    command = ["ssh", "-F", "none", "-i", user_key, *(f"-o{each}" for each in settings)]
    command += ["-c", "aes128-gcm@openssh.com", "-N", "-L", f"127.0.0.1:{local}:127.0.0.1:{target}"]
    serve(local, [*command, "-p", _through(path, port), "127.0.0.1"])
    return local


def _open(start, path=()):
    """The near port of a tunnel that has carried its first bytes."""
    target = free_port()
    serve(target, [sys.executable, "-m", "benchmarks.tunnel_target", target])
    port = start(target, path)

    def answers():  # the port may be open before the link is
        with contextlib.suppress(ConnectionError):
            return _first_reply(port)

    harness.until(answers, "the tunnel")
    return port


def _dial(port):
    sock = socket.create_connection(("127.0.0.1", port), harness.PATIENCE)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def _expect(sock, expected):
    data = b""
    while len(data) < len(expected):
        if not (more := sock.recv(4096)):
            raise ConnectionError("the tunnel closed the connection")
        data += more
    assert data == expected, "the bytes delivered are not those sent"


def _echo(sock, prefix=b""):
    """Seconds for 64 bytes to come back."""
    message, began = random.randbytes(64), time.monotonic()
    sock.sendall(prefix + message)
    _expect(sock, message)
    return time.monotonic() - began


def _first_reply(port):
    began = time.monotonic()
    with _dial(port) as sock:
        _echo(sock, ECHO)
        return time.monotonic() - began


def _pour(port, megabytes):
    """Seconds until the sink has answered for all of it."""
    block, digest = random.randbytes(MEGABYTE), xxhash.xxh3_128()
    for _ in range(megabytes):
        digest.update(block)
    with _dial(port) as sock:
        began = time.monotonic()
        sock.sendall(SINK + (megabytes * MEGABYTE).to_bytes(8))
        for _ in range(megabytes):
            sock.sendall(block)
        _expect(sock, digest.digest())
        return time.monotonic() - began


def megabytes_a_second(start, megabytes, path=()):
    return megabytes / _pour(_open(start, path), megabytes)


def round_trip(start):
    """In microseconds."""
    with _dial(_open(start)) as sock:
        _echo(sock, ECHO)
        return statistics.median([_echo(sock) for _ in range(5000)][500:]) * 1e6


def connections(start, count=1000):
    """One after another, each until its first reply."""
    far, near = _open(start, FAR), _open(start)
    wait = statistics.median(_first_reply(far) for _ in range(20))
    began = time.monotonic()
    for _ in range(count):
        _first_reply(near)
    rate = count / (time.monotonic() - began)
    return {"ms at a 50 ms round trip": wait * 1000, "a second on loopback": rate}


def round_trip_beside_bulk(start):
    """In milliseconds, from when the queues have filled until well before they empty."""
    port, times = _open(start, NARROW), []
    with _dial(port) as sock, ThreadPoolExecutor(1) as pool:
        _echo(sock, ECHO)
        bulk = pool.submit(_pour, port, 12)
        time.sleep(2)
        deadline = time.monotonic() + 6
        while time.monotonic() < deadline:
            times.append(_echo(sock))
            time.sleep(0.05)
        bulk.result()
    return statistics.median(times) * 1000
