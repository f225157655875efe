"""Who a PKI lets in, and under which name."""

import datetime

import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

import chatterd_trio as ct
from keys import Authority, bundle
from scenes import refusal, scene


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@scene
async def test_one_bundle_for_all_three_files_still_checks_names(s, authority, tmp_path):
    everything = bundle(tmp_path / "all.pem", *authority.issue("A").values())
    a = await s.listener(tls=ct.Tls(cert=everything, key=everything, ca=everything))
    assert "not for the name admin" in await refusal(s, a, "admin", authority.issue("B"))
    assert await refusal(s, a, "B", authority.issue("B")) is None


NAMES = [  # DNS names, common name, the name used, and whether that is allowed
    (["web1", "web2"], "admin", "web2", True),
    (["web1"], "admin", "admin", False),
    ([], "admin", "admin", True),
    ([], "admin", "Admin", False),
    ([], "*.example.net", "a.example.net", False),
    (["Web1.Example.net"], "x", "wEB1.example.NET", True),
    (["kelvin"], "x", "\N{KELVIN SIGN}elvin", False),
    (["*.example.net"], "x", "Web-1.example.net", True),
    (["*.example.net"], "x", "example.net", False),
    (["*.example.net"], "x", ".example.net", False),
    (["*.example.net"], "x", "a.b.example.net", False),
    (["*.example.net"], "x", "admin: see a.example.net", False),
    (["*.example.net"], "x", "*.example.net", False),
    (["web*.example.net"], "x", "web1.example.net", False),
    (["a.*.net"], "x", "a.example.net", False),
    (["*"], "x", "admin", False),
]


@pytest.mark.parametrize(("dns", "common_name", "name", "is_allowed"), NAMES)
@scene
async def test_which_names_a_certificate_covers(s, authority, dns, common_name, name, is_allowed):
    a = await s.listener(tls=ct.Tls(**authority.issue("A")))
    reason = await refusal(s, a, name, authority.issue("B", dns=dns, common_name=common_name))
    assert reason is None if is_allowed else "not for the name" in reason


@pytest.fixture
def trusting(authority, tmp_path):
    """The Tls of a peer whose CA file, trusted.pem, has these parts."""

    def trusting(*parts, name="A"):
        return ct.Tls(**authority.issue(name) | {"ca": bundle(tmp_path / "trusted.pem", *parts)})

    return trusting


@scene
async def test_a_crl_is_obeyed_from_each_reload_on(s, authority, trusting, tmp_path):
    b, c = authority.issue("B"), authority.issue("C")
    a = await s.listener(tls=(tls := trusting(authority.path)))
    assert await refusal(s, a, "B", b) is None
    path = bundle(tmp_path / "trusted.pem", authority.path, authority.crl(b["cert"]))
    tls.reload()
    assert f"it is revoked by a CRL in {path}" in await refusal(s, a, "B", b)
    assert await refusal(s, a, "C", c) is None
    bundle(path, authority.path, authority.crl()[:-60])
    with pytest.raises(ct.KeyFileError, match="damaged"):
        tls.reload()
    assert "revoked" in await refusal(s, a, "B", b)


@scene
async def test_a_connector_obeys_a_crl(s, authority, trusting):
    files = authority.issue("A")
    a = await s.listener(tls=ct.Tls(**files))
    b = await s.connector(tls=trusting(authority.path, authority.crl(files["cert"]), name="B"))
    await trio.sleep(1)
    assert "revoked" in b.events(ct.DialFailed)[0].reason
    assert a.events(ct.Linked) == []


@pytest.mark.parametrize("are_in_the_file", [False, True])
@scene
async def test_a_crl_that_lists_a_ca_revokes_all_below_it(
    s, authority, trusting, tmp_path, are_in_the_file
):
    lost, kept = (Authority(tmp_path, title, authority) for title in ("lost", "kept"))
    below = Authority(tmp_path, "below", lost)
    b, c, d = below.issue("B"), kept.issue("C"), kept.issue("D")
    intermediates = [lost.path, kept.path, below.path] * are_in_the_file
    crls = authority.crl(lost.path), kept.crl(c["cert"])
    a = await s.listener(tls=trusting(authority.path, *intermediates, *crls))
    assert "its CA CN=lost is revoked" in await refusal(s, a, "B", b)
    assert "it is revoked" in await refusal(s, a, "C", c)
    assert await refusal(s, a, "D", d) is None


@scene
async def test_an_expired_crl_bars_its_own_cas_peers_until_renewed(
    s, authority, trusting, tmp_path
):
    other = Authority(tmp_path, "has no CRL")
    expired = authority.crl(until=datetime.datetime(2001, 2, 3))
    a = await s.listener(tls=(tls := trusting(authority.path, other.path, expired)))
    assert "expired at 2001-02-03" in await refusal(s, a, "B", authority.issue("B"))
    assert await refusal(s, a, "C", other.issue("C") | {"ca": authority.path}) is None
    bundle(tmp_path / "trusted.pem", authority.path, authority.crl(), expired)
    tls.reload()
    assert await refusal(s, a, "B", authority.issue("B")) is None


def test_a_crl_that_cannot_be_obeyed_is_an_error(authority, trusting):
    with pytest.raises(ct.KeyFileError, match="no PEM certificate"):
        trusting(authority.crl())
    indirect = x509.IssuingDistributionPoint(None, None, False, False, None, True, False)
    with pytest.raises(ct.KeyFileError, match="indirect"):
        trusting(authority.path, authority.crl(extensions=[indirect]))


def test_a_weak_key_is_called_that(authority):
    with pytest.raises(ct.KeyFileError, match=r"the key of .*A\.crt is too weak"):
        ct.Tls(**authority.issue("A", key=rsa.generate_private_key(65537, 1024)))


@pytest.mark.parametrize(("dns", "common_name", "name", "is_allowed"), NAMES)
def test_our_own_name_is_judged_as_a_peer_will(
    authority, tmp_path, dns, common_name, name, is_allowed
):
    files = authority.issue("A", dns=dns, common_name=common_name)
    everything = bundle(tmp_path / "all.pem", files["key"], files["cert"], files["ca"])
    ct.Tls.from_key(everything).check_own_name(name)
    tls = ct.Tls(cert=everything, key=everything, ca=everything)
    if is_allowed:
        tls.check_own_name(name)
    else:
        with pytest.raises(ct.KeyFileError, match=r"all\.pem is for .*, not for the name"):
            tls.check_own_name(name)
