"""Waiting for confirmation: what a flush waits for, and what it reports.

A broadcast is awaited from some peer, and from every linked one. An absent peer is waited for only
if it is owed something that no other peer can confirm.
"""

import math
from collections.abc import Callable
from typing import Protocol

from .link import Link, LinkPhase
from .losses import Unconfirmed
from .members import Members


class Flush(Protocol):
    """Of all that has been sealed so far, and perhaps of the end of input too."""

    def is_done(self) -> bool: ...

    def progress_at(self) -> float:
        """When a peer that it waits for last took anything."""

    def conclude(self) -> Unconfirmed | None:
        """What is lost, and if it is not done, what it still waits for. None means all is well."""


class MemoryFlush:
    def __init__(self, members: Members, *, to_end: bool = False) -> None:
        self._members = members
        self._to_end = to_end
        self._last_order = members.last_order
        self._backlog_end = members.backlog.end
        self._losses = members.losses.unreported
        self._links: list[Link] = []  # found awaited at the last look through all

    def is_done(self) -> bool:
        links = self._links
        while links and not self._awaits(links[-1]):
            links.pop()
        if links or self._awaits_anyone:
            return False
        self._links = self._awaited()  # again, since peers may have come or inherited meanwhile
        return not self._links

    def progress_at(self) -> float:
        links = [*self._awaited(), *(self._members.connected if self._awaits_anyone else ())]
        return max((link.progress_at for link in links), default=-math.inf)

    def conclude(self) -> Unconfirmed | None:
        members, is_done = self._members, self.is_done()
        members.give_up_on_departed()
        members.losses.mark_reported()
        lost = self._losses.with_later_ones()
        if is_done:
            return lost or None
        slowest = slowest_member(members)
        entries = slowest.feed.pending() if slowest else members.backlog.pending()
        if broadcasts := [entry.record for entry in entries if entry.serial >= 0]:
            lost.by_peer[None] = broadcasts
        for link in members.owed:
            if link.heir is None:
                records = lost.by_peer.setdefault(link.peer, [])
                records += [entry.record for entry in link.feed.private_entries()]
        return lost

    @property
    def _awaits_anyone(self) -> bool:
        members = self._members
        return members.backlog.confirmed < self._backlog_end or (
            self._to_end and not members.end_is_heard
        )

    def _awaited(self) -> list[Link]:
        members = self._members
        links = members.all if self._to_end or members.log.lag() > 0 else members.owed
        return [link for link in links if self._awaits(link)]

    def _awaits(self, link: Link) -> bool:
        feed, is_connected = link.feed, link in self._members.connected
        if link.phase is LinkPhase.RETIRED or feed.dropped_for:
            return False
        if self._to_end and (is_connected or link.peer.once):
            return not feed.has_confirmed_end
        if not (feed.private_cost or (is_connected and feed.unconfirmed)):
            return False
        return (oldest := feed.oldest) is not None and oldest.order <= self._last_order


def slowest_member(members: Members) -> Link | None:
    """The linked peer that is furthest behind in our broadcasts, if it is behind the backlog."""
    if not members.backlog.confirmed:
        return None
    links = [
        link
        for link in members.connected
        if link.feed.confirmed_serial < members.backlog.confirmed
        and link.phase is not LinkPhase.RETIRED
        and not link.feed.dropped_for
    ]
    return min(links, key=lambda link: link.feed.confirmed_serial, default=None)


class FlushBehindHistory:
    """A connector's. It also waits for a history that has begun to arrive, or would cut it off."""

    def __init__(self, flush: Flush, arriving_at: Callable[[], float | None]) -> None:
        """`arriving_at` gives when the room was last heard, while a history is on its way."""
        self._flush = flush
        self._arriving_at = arriving_at

    def is_done(self) -> bool:
        return self._flush.is_done() and self._arriving_at() is None

    def progress_at(self) -> float:
        return max(self._flush.progress_at(), self._arriving_at() or -math.inf)

    def conclude(self) -> Unconfirmed | None:
        return self._flush.conclude()
