"""Who a PKI lets in, and under which name."""

import pytest
import trio

import chatterd_trio as ct
from keys import Authority, bundle
from scenes import scene


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


async def refusal(s, listener, name, files):
    """Why the listener turns this peer away, or None if it links."""
    before = len(listener.log)
    peer = await s.connector(name, tls=ct.Tls(**files))
    await trio.sleep(1)
    await peer.crash()
    events = [event for _, event in listener.log[before:]]
    if any(isinstance(event, ct.Linked) for event in events):
        return None
    return next(event.reason for event in events if isinstance(event, ct.Rejected))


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
