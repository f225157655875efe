"""Waiting for confirmation: what a flush waits for, and what it reports if it waits no longer.

A broadcast is awaited from some peer, and from every linked one. An absent peer is waited for only
if it is owed something that no other peer can confirm.
"""

import math

from ..wire.records import Record
from .link import Link, LinkPhase
from .losses import Unconfirmed
from .outgoing import Outgoing
from .peer import Peer


class Flush:
    """Of all that was sent before it was made; with `to_end`, of the end of input too."""

    def __init__(self, outgoing: Outgoing, now: float, *, to_end: bool = False) -> None:
        outgoing.seal(now)
        self._outgoing = outgoing
        self._to_end = to_end
        self._last_order = outgoing.last_order
        self._backlog_end = outgoing.backlog.end
        self._links: list[Link] = []  # found awaited at the last look through all

    def is_done(self) -> bool:
        outgoing, links = self._outgoing, self._links
        while links and not self._awaits(links[-1]):
            links.pop()
        if links or self._awaits_anyone:
            return False
        self._links = self._awaited()  # again, since peers may have come or inherited meanwhile
        if not self._links:
            outgoing.give_up_on_departed()
        return not self._links

    def progress_at(self) -> float:
        """When a peer that it waits for last took anything."""
        links = [*self._awaited(), *(self._outgoing.connected if self._awaits_anyone else ())]
        return max((link.progress_at for link in links), default=-math.inf)

    @property
    def _awaits_anyone(self) -> bool:
        outgoing = self._outgoing
        return outgoing.backlog.confirmed < self._backlog_end or (
            self._to_end and not outgoing.end_is_heard
        )

    def _awaited(self) -> list[Link]:
        outgoing = self._outgoing
        has_shared = outgoing.log.lag() > 0
        links = outgoing.members if self._to_end or has_shared else outgoing.owed
        return [link for link in links if self._awaits(link)]

    def _awaits(self, link: Link) -> bool:
        feed, is_connected = link.feed, link in self._outgoing.connected
        if link.phase is LinkPhase.RETIRED or feed.dropped_for:
            return False
        if self._to_end and (is_connected or link.peer.once):
            return not feed.has_confirmed_end
        if not (feed.private_cost or (is_connected and feed.unconfirmed)):
            return False
        return (oldest := feed.oldest) is not None and oldest.order <= self._last_order


def slowest_hearer(outgoing: Outgoing) -> Link | None:
    """The linked peer that is furthest behind in our broadcasts, if it is behind the backlog."""
    if not outgoing.backlog.confirmed:
        return None
    links = [
        link
        for link in outgoing.connected
        if link.feed.reach < outgoing.backlog.confirmed
        and link.phase is not LinkPhase.RETIRED
        and not link.feed.dropped_for
    ]
    return min(links, key=lambda link: link.feed.reach, default=None)


def give_up(outgoing: Outgoing, now: float) -> Unconfirmed:
    """All of the user's own messages that are lost or that a flush would wait for."""
    outgoing.seal(now)
    by_peer: dict[Peer | None, list[Record]] = {}
    hearer = slowest_hearer(outgoing)
    entries = hearer.feed.pending() if hearer else outgoing.backlog.pending()
    if broadcasts := [entry.record for entry in entries if entry.serial >= 0]:
        by_peer[None] = broadcasts
    lost = outgoing.losses.take()
    by_peer |= lost.by_peer
    for link in outgoing.owed:
        if link.heir is None:
            records = by_peer.setdefault(link.peer, [])
            records += [entry.record for entry in link.feed.private_entries()]
    return Unconfirmed(by_peer, lost.omitted)
