"""The link that a stream or a request is to. Unlike a message, neither waits in a queue for it."""

import functools

from ..core.events import DropReason
from ..core.link import Link, LinkPhase
from ..runtime.station import Station
from ..wire.control import Feature
from ..wire.frames import check_name
from .errors import for_exception
from .sending import Sender, To, no_such_peer


class UnreachableError(Exception):
    pass


async def reach(station: Station, sender: Sender, to: To) -> Link:
    """Wait until the link can carry channels. Raises UnreachableError if it never will."""
    is_decided = functools.partial(_is_decided, station, sender, to)
    while not is_decided():
        await station.host.in_trio(_wait, station, is_decided)
    link = find(station, sender, to)
    assert link is not None
    if link.trunk.is_connected:
        return link
    name = for_exception(link.peer.name)
    if link.phase is LinkPhase.LINKED:
        raise UnreachableError(f"{name} is a plain peer or too old, and takes only messages")
    has_expired = link.feed.dropped_for is DropReason.EXPIRED
    raise UnreachableError(f"{name} {'was away for too long' if has_expired else 'has left'}")


def find(station: Station, sender: Sender, to: To) -> Link | None:
    if isinstance(to, str):
        sender.check_open()
        try:
            link = station.node.role.named(to)
        except KeyError:
            raise no_such_peer(to) from None
        if link is None:
            check_name(to)
        return link
    if (link := sender.target(to)) is None:
        raise ValueError("a listener must say which peer it means: pass to=")
    return link.last_heir if link.heir else link


async def _wait(station: Station, is_decided: "functools.partial[bool]") -> None:
    while not is_decided():
        await station.links_changed.park()


def _is_decided(station: Station, sender: Sender, to: To) -> bool:
    if (link := find(station, sender, to)) is None:
        return False
    if link.trunk.is_connected or link.phase in (LinkPhase.RETIRED, LinkPhase.GONE):
        return True
    if link.phase is LinkPhase.LINKED:
        return link in station.node.members.connected and Feature.CHANNELS not in link.features
    return link.feed.dropped_for is DropReason.EXPIRED
