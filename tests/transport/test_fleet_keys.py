"""A key for each device, and revoking one."""

import contextlib
import hashlib
import ssl

import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives import serialization

import chatterd_trio as ct
import wire
from chatterd_trio.transport.signatures import equally_valid
from chatterd_trio.wire.control import Greeting, Resume
from keys import FUTURE, PAST, PEM, Authority, bundle, named, new_key
from scenes import ADDRESS, now, refusal, scene


class Fleet:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._folder, self._keys = folder, 0
        self.authority, self.revoked = folder / "fleet.pem", folder / "revoked"
        ct.generate_key(self.authority, authority=True)
        self.revoked.touch()

    def key(self, name):
        self._keys += 1
        ct.generate_key(path := self._folder / f"{self._keys}", name=name, signed_by=self.authority)
        return path

    def tls(self, name):
        return ct.Tls.from_key(self.key(name), revoked=self.revoked)


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)


@pytest.mark.parametrize("name", ["dev1", "*.example.net", "é 漢字/%41", "x" * 255, "\udcff\n"])
@scene
async def test_a_devices_key_is_for_its_name_alone(s, fleet, name):
    a, tls = await s.listener(tls=fleet.tls("A")), fleet.tls(name)
    fleet.authority.unlink()
    assert await refusal(s, a, name, tls) is None
    for other in ("a.example.net", "DEV1", "x" * 64):
        assert "not for the name" in await refusal(s, a, other, tls)
    with pytest.raises(ct.KeyFileError, match="not for the name other"):
        ct.connect("A@127.0.0.1:1", name="other", tls=tls)


@scene
async def test_a_device_cannot_pose_as_the_listener(s, fleet):
    await s.listener("dev1", tls=fleet.tls("dev1"))
    b = await s.connector(tls=fleet.tls("B"))
    await trio.sleep(1)
    assert "is for dev1, not for the name A" in b.events(ct.DialFailed)[0].reason


@pytest.mark.parametrize("forger", ["A", "dev1"])
@scene
async def test_a_devices_key_signs_nothing(s, fleet, tmp_path, forger):
    keys = {name: fleet.key(name) for name in ("A", "dev1")}
    with pytest.raises(ct.KeyFileError, match="signs nothing"):
        ct.generate_key(tmp_path / "new", name="admin", signed_by=keys[forger])
    own, *_ = chain = x509.load_pem_x509_certificates(pem := keys[forger].read_bytes())
    key, signer = new_key(), serialization.load_pem_private_key(pem, None)
    forged = x509.CertificateBuilder(own.subject, named("admin"), key.public_key(), 1, PAST, FUTURE)
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    parts = (each.public_bytes(PEM) for each in (forged.sign(signer, None), *chain))
    path, a = (
        bundle(tmp_path / "forged", secret, *parts),
        await s.listener(tls=ct.Tls.from_key(keys["A"])),
    )
    assert "not from our authority" in await refusal(s, a, "admin", ct.Tls.from_key(path))


@scene
async def test_another_fleets_device_is_a_stranger(s, fleet, tmp_path):
    await s.listener(tls=fleet.tls("A"))
    b = await s.connector(tls=Fleet(tmp_path / "other").tls("B"))
    await trio.sleep(1)
    assert b.events(ct.DialFailed)[0].reason == "its TLS key is not from our authority"


def test_files_that_cannot_serve_are_refused(fleet, tmp_path):
    ct.generate_key(shared := tmp_path / "shared")
    device = fleet.key("B").read_bytes()
    cut = bundle(tmp_path / "cut", device[: device.rindex(b"-----BEGIN")])
    for path, why in [(fleet.authority, "no running host"), (shared, "any name"), (cut, "lacks")]:
        with pytest.raises(ct.KeyFileError, match=why):
            ct.Tls.from_key(path, revoked=fleet.revoked)
    for text, why in [
        ("B".encode("utf-16"), "not UTF-8"),
        (b"\nsha256:abc", "line 2"),
        (b"fingerprint: ab", "whole"),
        (b"SHA1 Fingerprint=D1:E3", "SHA-256"),
    ]:
        fleet.revoked.write_bytes(text)
        with pytest.raises(ct.KeyFileError, match=why):
            fleet.tls("A")


def as_openssl_prints(text):
    return "sha256 Fingerprint=" + bytes.fromhex(text.removeprefix("sha256:")).hex(":").upper()


LISTS = {
    "name": lambda key: "C2\nB\n",
    "as Windows saves it": lambda key: "\ufeffB\r\n\r\n",
    "with a comment": lambda key: "# lost\n  B  # stolen",
    "as --show prints it": lambda key: "name: B",
    "fingerprint": lambda key: key.fingerprint,
    "bare fingerprint": lambda key: key.fingerprint[7:],
    "openssl's": lambda key: as_openssl_prints(key.fingerprint),
}


@pytest.mark.parametrize("form", LISTS)
@scene
async def test_a_reload_ends_the_links_and_streams_of_the_revoked_alone(s, fleet, form):
    key, ended = fleet.key("B"), []
    a = await s.listener(tls=(tls := fleet.tls("A")))
    b, c = await s.connector(tls=ct.Tls.from_key(key)), await s.connector("C", tls=fleet.tls("C"))

    async def hold(stream):
        with pytest.raises(ct.StreamError, match="no longer let in"):
            await stream.receive_some()
        ended.append((stream.peer.name, now()))

    await s.nursery.start(a.serve_streams, "hold", hold)
    for party in (b, c):
        await party.open_stream("hold")
    await trio.sleep(5)
    fleet.revoked.write_text(LISTS[form](ct.describe_key(key)))
    tls.reload()
    await s.settle()
    await b.send("while barred")
    await trio.sleep(60)
    assert [(each.peer.name, each.reason) for each in a.events(ct.Disconnected)] == [
        ("B", "revoked")
    ]
    assert (ended, a.texts, "revoked" in a.events(ct.Rejected)[0].reason) == ([("B", 5)], [], True)
    fleet.revoked.write_text("")
    tls.reload()
    await b.flush()


@scene
async def test_a_fingerprint_leaves_the_name_to_a_new_key(s, fleet):
    fleet.revoked.write_text(ct.describe_key(lost := fleet.key("B")).fingerprint)
    a = await s.listener(tls=fleet.tls("A"))
    assert "revoked" in await refusal(s, a, "B", ct.Tls.from_key(lost))
    assert await refusal(s, a, "B", fleet.tls("B")) is None


@scene
async def test_the_streams_of_an_absent_peer_end_too(s, fleet):
    a, _ = await s.listener(tls=(tls := fleet.tls("A"))), await s.connector(tls=fleet.tls("B"))
    s.network.delay = 0.01
    await trio.sleep(1)
    s.network.black_hole()
    stream = await a.open_stream("any", to="B")
    await trio.sleep(10)
    fleet.revoked.write_text("B")
    tls.reload()
    with pytest.raises(ct.StreamError, match="no longer let in"), trio.fail_after(1):
        await stream.receive_some()


@pytest.mark.parametrize("how", ["CRL", "name in another case"])
@scene
async def test_in_a_pki_a_reload_ends_links_too(s, tmp_path, how):
    authority, revoked = Authority(tmp_path), bundle(tmp_path / "revoked")
    a = await s.listener(tls=(tls := ct.Tls(**authority.issue("A"), revoked=revoked)))
    files = authority.issue("B", dns=["*.example.net"])
    await s.connector("WEB1.example.net", tls=ct.Tls(**files))
    await trio.sleep(1)
    if how == "CRL":
        bundle(authority.path, authority.path, authority.crl(files["cert"]))
    else:
        revoked.write_text("web1.example.net")
    tls.reload()
    await trio.sleep(20)
    assert (a.times(ct.Disconnected), len(a.events(ct.Linked))) == ([1], 1)


@scene
async def test_a_name_is_revoked_however_its_accents_are_composed(s, fleet):
    fleet.revoked.write_text("cafe\u0301")
    a = await s.listener(tls=fleet.tls("A"))
    assert "revoked" in await refusal(s, a, "caf\xe9", fleet.tls("caf\xe9"))


@scene
async def test_a_certificate_stays_revoked_when_its_holder_rewrites_the_signature(s, tmp_path):
    authority, revoked = Authority(tmp_path), bundle(tmp_path / "revoked")
    a = await s.listener(tls=(tls := ct.Tls(**authority.issue("A"), revoked=revoked)))
    files = authority.issue("B")
    issued, twin, *_ = equally_valid(ssl.PEM_cert_to_DER_cert(files["cert"].read_text()))
    files["cert"].write_text(ssl.DER_cert_to_PEM_cert(twin))
    assert (twin != issued, await refusal(s, a, "B", ct.Tls(**files))) == (True, None)
    revoked.write_text(hashlib.sha256(issued).hexdigest())
    tls.reload()
    assert "revoked" in await refusal(s, a, "B", ct.Tls(**files))


@pytest.mark.parametrize("turns", range(0, 12, 2))
@scene
async def test_a_peer_that_resumes_during_a_reload_is_not_missed(s, fleet, turns):
    a, own = await s.listener(tls=(tls := fleet.tls("A"))), fleet.tls("B")

    async def join():
        stream, _ = await own._secure(await s.network.dial(ct.Address.parse(ADDRESS)), expect="A")
        await stream.send_all(wire.join("B"))
        await s.settle()
        return stream

    def resume(attempt):
        position = Resume(b"s" * 16, bytes(16), attempt, 0, 0, 0, 0, 1000)
        return Greeting(b"i" * 16, 3000).encode() + position.encode()

    await (await join()).send_all(resume(1))
    await trio.sleep(10)
    for number in range(500):
        await a.send("x", to=f"other{number}")
    stream = await join()
    fleet.revoked.write_text("B")
    tls.reload()
    for _ in range(turns):
        await trio.lowlevel.checkpoint()
    with contextlib.suppress(trio.BrokenResourceError):
        await stream.send_all(resume(2))
    await s.settle()
    assert a.statistics().links == 0
