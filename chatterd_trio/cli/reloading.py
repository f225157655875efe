"""SIGHUP with TLS. It says what has changed, since a mistyped line would bar nobody."""

from typing import Final

from .. import Endpoint, KeyFileError, Tls
from .text.stderr import Stderr

_MAX_NAMED: Final = 20


def reload(tls: Tls, endpoint: Endpoint, stderr: Stderr) -> None:
    before = set(tls.revoked)
    try:
        tls.reload()
    except KeyFileError as error:
        stderr.say(f"keeping the old TLS files, so nothing has changed: {error}")
        return
    stderr.say("reloaded the TLS files" + f", with {len(tls.revoked)} revoked" * bool(tls.revoked))
    for entry in sorted(before.difference(tls.revoked))[:_MAX_NAMED]:
        stderr.say(f"no longer revoked: {entry!r}")
    if added := [entry for entry in tls.revoked if entry not in before]:
        known = {each.peer.name for each in endpoint.each_peer()}
        for entry in added[:_MAX_NAMED]:
            is_stray = entry not in known and not entry.startswith("sha256:")
            stderr.say(f"revoked: {entry!r}" + ", but we know no peer of that name" * is_stray)
    try:
        tls.check_own_name(endpoint.name)
    except KeyFileError as error:
        stderr.say(f"peers will refuse us: {error}")
