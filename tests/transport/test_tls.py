import os

import pytest
import trio

import chatterd_trio as ct
import wire
from keys import Authority
from scenes import scene


@pytest.fixture
def new_key(tmp_path):
    def make(name):
        ct.generate_key(tmp_path / name)
        return ct.Tls.from_key(tmp_path / name)

    return make


@scene
async def test_a_transfer_resumes_across_tls_connections(s, new_key):
    s.network.cut_next_after(100, 1500, 30_000, 50_000)
    tls = new_key("key")
    a, b = await s.listener(tls=tls), await s.connector(tls=tls, fast_redial=True)
    texts = [f"{number:0100}" for number in range(2000)]
    await b.send_batch(texts)
    await b.flush()
    assert (a.texts, b.statistics().reconnects) == (texts, 4)


@pytest.mark.parametrize(
    ("ours", "theirs", "listener_says", "connector_says"),
    [
        ("one", "two", "different key", "different TLS key"),
        ("one", None, "speaks plaintext", "want TLS"),
        (None, "two", "speaks TLS", "speaks plaintext"),
    ],
)
@scene
async def test_a_mismatch_never_links_and_both_ends_name_the_cause(
    s, new_key, ours, theirs, listener_says, connector_says
):
    a = await s.listener(tls=ours and new_key(ours), message="secret")
    b = await s.connector(tls=theirs and new_key(theirs), message="secret")
    await trio.sleep(30)
    assert a.events(ct.Linked) == b.events(ct.Linked) == a.texts == b.texts == []
    assert listener_says in a.events(ct.Rejected)[0].reason
    assert connector_says in b.events(ct.DialFailed)[0].reason
    assert b.events(ct.Reconnecting)[-1].delay >= 1.6


@scene
async def test_a_stranger_gets_no_join_and_one_timeout(s, new_key):
    await s.listener(tls=new_key("key"))
    silent, talking = await s.client(), await s.client(wire.join("B"))
    await trio.sleep(5)
    assert (silent.frames, silent.closed_at, talking.frames) == ([], 3, [])


@pytest.mark.parametrize(
    ("listener", "connector", "links"), [("A", "B", True), ("X", "B", False), ("A", "X", False)]
)
@scene
async def test_with_a_pki_each_name_must_be_in_its_certificate(
    s, tmp_path, listener, connector, links, monkeypatch
):
    monkeypatch.setattr(ct.Tls, "check_own_name", lambda *_: None)  # as an impostor would
    authority = Authority(tmp_path)
    a = await s.listener(tls=ct.Tls(**authority.issue(listener)))
    b = await s.connector(tls=ct.Tls(**authority.issue(connector)))
    await b.send("hi")
    await trio.sleep(10)
    assert (a.texts, len(a.events(ct.Linked)), len(b.events(ct.Linked))) == (
        ["hi"] * links,
        links,
        links,
    )
    reasons = [event.reason for event in a.events(ct.Rejected) + b.events(ct.DialFailed)]
    assert links or any("is for X" in reason for reason in reasons)


@scene
async def test_another_authoritys_certificate_is_refused(s, tmp_path):
    ours, other = Authority(tmp_path), Authority(tmp_path, "other CA")
    a = await s.listener(tls=ct.Tls(**ours.issue("A")))
    b = await s.connector(tls=ct.Tls(**other.issue("B") | {"ca": ours.path}))
    await trio.sleep(10)
    assert a.events(ct.Linked) == b.events(ct.Linked) == []
    assert "not trusted" in a.events(ct.Rejected)[0].reason


def test_unusable_key_files_are_explained(tmp_path):
    path = tmp_path / "key"
    with pytest.raises(ct.KeyFileError, match="No such file"):
        ct.Tls.from_key(path)
    path.write_text("not a key")
    path.chmod(0o644)
    with pytest.raises(ct.KeyFileError, match=f"chmod 600 {path}"):
        ct.Tls.from_key(path)
    path.chmod(0o600)
    with pytest.raises(ct.KeyFileError, match="no PEM certificate"):
        ct.Tls.from_key(path)


@pytest.mark.parametrize("mode", [0o400, 0o440, 0o640], ids=oct)
def test_a_key_may_be_given_to_a_group(tmp_path, mode):
    ct.generate_key(path := tmp_path / "key")
    path.chmod(mode)
    ct.Tls.from_key(path)


@pytest.mark.parametrize(("mode", "access"), [(0o444, "read"), (0o602, "replace")])
def test_the_advice_on_another_users_open_key_keeps_it_readable(
    tmp_path, monkeypatch, mode, access
):
    ct.generate_key(path := tmp_path / "key")
    path.chmod(mode)
    user = path.stat().st_uid + 1
    monkeypatch.setattr(os, "geteuid", lambda: user)
    with pytest.raises(ct.KeyFileError, match=f"can {access} .* chown {user} {path} && chmod 600"):
        ct.Tls.from_key(path)
