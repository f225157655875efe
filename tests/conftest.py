import contextlib
import getpass
import itertools
import os
import shutil
import socket
import subprocess
import types

import hypothesis
import pytest

from memory_broker import MemoryJetStream
from processes import PATIENCE, Daemon, PlainPeer, address_of, dial, free_ports

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def jetstream(monkeypatch):
    """Listeners with `nats=` then use this."""
    jetstream = MemoryJetStream()
    monkeypatch.setattr("chatterd_trio.api.joining.open_broker", jetstream.open)
    return jetstream


@pytest.fixture(params=["memory", "disk", "nats"])
def store(request, tmp_path, jetstream):
    """The options of a room in each store."""
    ways = {"memory": {}, "disk": {"state": tmp_path}, "nats": {"nats": "host"}}
    return {"relay": True, **ways[request.param]}


@pytest.fixture
def start(tmp_path, cleanup):
    numbers = itertools.count()

    def start(*arguments, **options):
        daemon = Daemon(tmp_path / str(next(numbers)), arguments, **options)
        cleanup.enter_context(daemon.process)
        cleanup.callback(daemon.process.kill)
        return daemon

    return start


@pytest.fixture
def listen(start):
    def listen(*arguments, addr="127.0.0.1:0", **options):
        return start("listen", "--name", "A", "--addr", addr, *arguments, **options)

    return listen


@pytest.fixture
def connect(start):
    def connect(address, *arguments, **options):
        return start("connect", "--name", "B", "--peer", f"A@{address}", *arguments, **options)

    return connect


@pytest.fixture
def plain(cleanup):
    return lambda address, name="P": PlainPeer(cleanup.enter_context(dial(address)), name)


@pytest.fixture
def server(cleanup):
    sock = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    sock.settimeout(PATIENCE)
    return sock


@pytest.fixture
def nobody(cleanup):
    """An address that refuses, and that no other test can take meanwhile."""
    sock = cleanup.enter_context(socket.socket())
    sock.bind(("127.0.0.1", 0))
    return address_of(sock)


@pytest.fixture
def feed(tmp_path, cleanup):
    """Bytes as a file for stdin."""
    numbers = itertools.count()

    def feed(data):
        path = tmp_path / f"input{next(numbers)}"
        path.write_bytes(data)
        return cleanup.enter_context(path.open("rb"))

    return feed


@pytest.fixture
def sshd(tmp_path, cleanup):
    """Its port, and the file with which ssh logs in there."""
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / name], check=True
        )
    with contextlib.suppress(PermissionError):
        os.makedirs("/run/sshd", exist_ok=True)  # which it wants only as root
    [port] = free_ports(1)
    (tmp_path / "sshd").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nStrictModes no\nPidFile none\n"
        f"AuthorizedKeysFile {tmp_path}/user.pub\nSubsystem sftp internal-sftp\n"
    )
    (config := tmp_path / "ssh").write_text(
        f"IdentityFile {tmp_path}/user\nUser {getpass.getuser()}\nStrictHostKeyChecking no\n"
        "UserKnownHostsFile /dev/null\nLogLevel ERROR\nBatchMode yes\n"
    )
    command = [shutil.which("sshd"), "-De", "-f", tmp_path / "sshd"]
    process = cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE))
    cleanup.callback(process.kill)
    assert b"listening" in process.stderr.readline()
    return types.SimpleNamespace(port=port, config=config)


@pytest.fixture
def prelude(tmp_path):
    """An environment in which Python runs some code before the command."""

    def prelude(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(tmp_path)}

    return prelude
