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
