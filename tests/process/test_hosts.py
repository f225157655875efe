"""The command on hosts that differ from a developer's: other builds, containers, systemd."""

import os
import re
import signal
import socket
import subprocess

import pytest

import chatterd_trio as ct
from processes import address_of, dial


def unshare(*namespaces):
    """What to put before a command so that it runs in new namespaces, as in a container."""
    prefix = ["unshare", "--map-root-user", *namespaces]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    return prefix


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


def test_wait_obeys_sigterm_as_a_containers_first_process(start, server):
    container = unshare("--pid", "--kill-child")
    waiting = start("wait", "--peer", f"A@{address_of(server)}", before=container)
    server.accept()[0].close()
    first = subprocess.check_output(["pgrep", "--parent", str(waiting.process.pid)])
    os.kill(int(first), signal.SIGTERM)
    assert waiting.wait() == 143
