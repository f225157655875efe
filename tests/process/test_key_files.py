"""Making keys, and loading them again."""

import signal
import ssl
import subprocess

import wire
from keys import Authority, bundle
from processes import dial, run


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
