"""The command on hosts that differ from a developer's: other builds, containers, systemd."""

import contextlib
import os
import re
import signal
import socket
import subprocess

import pytest

import chatterd_trio as ct
from processes import PATIENCE, address_of, dial


def unshare(*namespaces):
    """What to put before a command so that it runs in new namespaces, as in a container."""
    prefix = ["unshare", "--map-root-user", *namespaces]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    return prefix


@pytest.fixture
def prelude(tmp_path):
    """An environment in which Python runs some code before the command."""

    def prelude(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(tmp_path)}

    return prelude


def test_a_python_built_on_old_headers_links(listen, connect, prelude):
    env = prelude("import _socket; vars(_socket).pop('TCP_NOTSENT_LOWAT', None)")
    a = listen(env=env)
    connect(a.address, "--message", "hi", env=env)
    a.says("from B: hi")


@pytest.mark.parametrize("mode", [0o444, 0o644], ids=oct)
def test_a_key_that_all_can_read_is_taken_only_from_a_read_only_mount(listen, tmp_path, mode):
    ct.generate_key(key := tmp_path / "key.pem")
    key.chmod(mode)
    assert listen("--key", key).wait() == 1
    mount = ["sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', key]
    listen("--key", key, before=[*unshare("--mount"), *mount]).says("listening")


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_the_ipv6_wildcard_takes_both_families(listen, connect, tmp_path, host):
    ct.generate_key(key := tmp_path / "key.pem")
    a = listen("--key", key, "--metrics", "[::]:0", addr="[::]:0")
    address = a.address.replace("[::]", host)
    connect(address, "--key", key).says("linked")
    with dial(address) as stranger:
        stranger.sendall(b"not a TLS record")
        a.says(re.escape(f" {host}:{stranger.getsockname()[1]}"))
    with dial(a.says(r"http://(\S+)/metrics").replace("[::]", host)) as scraper:
        scraper.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert scraper.recv(12) == b"HTTP/1.1 200"


@pytest.fixture
def busy_manager(tmp_path, cleanup):
    """A notify socket whose queue is full."""
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(path := str(tmp_path / "notify"))
    manager.settimeout(PATIENCE)
    sent = None
    while sent != 0:  # a sender's own buffer may fill before the queue does
        sent, other = 0, cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        with contextlib.suppress(BlockingIOError):
            while True:
                sent += other.sendto(b"-", socket.MSG_DONTWAIT, path)
    return manager


def next_state(manager):
    while (message := manager.recv(1000)) == b"-":
        pass
    return message.decode().split("\n")[0]


def test_a_busy_systemd_hears_ready_and_the_last_status(listen, plain, busy_manager):
    a = listen(env={"NOTIFY_SOCKET": busy_manager.getsockname()})
    for name in "PQ":
        plain(a.address, name)
        a.says(f"linked with {name}")
    assert [next_state(busy_manager) for _ in range(2)] == ["READY=1", "STATUS=2 linked"]


def test_a_busy_systemd_hears_stopping_from_a_run_that_is_over(listen, busy_manager, prelude):
    # The pause between its last attempts lasts until the test has made room.
    pause = "import os, time; time.sleep = lambda _: (os.write(2, b'pausing'), os.read(0, 1))"
    a = listen(
        "-n",
        env={"NOTIFY_SOCKET": busy_manager.getsockname()} | prelude(pause),
        stdin=subprocess.PIPE,
    )
    a.says("listening")
    a.process.terminate()
    a.says("pausing")
    for _ in range(2):
        busy_manager.recv(1000)
    a.process.stdin.close()
    assert [next_state(busy_manager) for _ in range(2)] == ["READY=1", "STOPPING=1"]
    assert a.wait() == 0


def test_wait_obeys_sigterm_as_a_containers_first_process(start, server):
    container = unshare("--pid", "--kill-child")
    waiting = start("wait", "--peer", f"A@{address_of(server)}", before=container)
    server.accept()[0].close()
    first = subprocess.check_output(["pgrep", "--parent", str(waiting.process.pid)])
    os.kill(int(first), signal.SIGTERM)
    assert waiting.wait() == 143
