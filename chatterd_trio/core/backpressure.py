"""When a sender must wait, and when the peer that it waits for is dropped instead.

A peer is dropped only if it holds up other peers, and has taken nothing for the stall time. One
that has said goodbye, or has an heir, is dropped as soon as it is in the way.
"""

import enum
import math
from typing import Final

from .events import DropReason
from .link import Link, LinkPhase
from .outgoing import PRIVATE_BUFFERS, Outgoing, heir_of
from .terms import Terms

# Beyond the joint bound, each peer may still be owed this much, so that full ones hold up no other.
_OWN_SHARE: Final = 64 << 10
_MAX_SECOND_LOOK: Final = 0.25


def second_look(deadline: float, now: float) -> float | None:
    """A later deadline for a peer, if we have woken late for this one.

    After a stall of our own, such as SIGSTOP, what would have saved the peer may be waiting unread.
    """
    late = now - deadline
    return now + min(late, _MAX_SECOND_LOOK) if late > 1e-6 else None


class Bound(enum.Enum):
    SHARED = enum.auto()  # on broadcasts and what a room relays
    JOINT = enum.auto()  # on all messages for single peers together


Obstacle = Bound | Link  # a link, when its own buffer is full


class Backpressure:
    def __init__(self, terms: Terms, outgoing: Outgoing) -> None:
        self._stall = terms.stall
        self._outgoing = outgoing
        self._joint_bound = PRIVATE_BUFFERS * terms.buffer_bytes
        self._own_share = min(_OWN_SHARE, terms.buffer_bytes // PRIVATE_BUFFERS)

    def free_bytes(self, target: Link | None) -> int:
        """What the open batch may grow to."""
        outgoing = self._outgoing
        if target is None:
            return outgoing.shared_window - max(outgoing.backlog.cost, outgoing.log.lag())
        link = heir_of(target)
        free = link.pace.window - link.feed.private_cost
        if outgoing.private_cost >= self._joint_bound:
            return min(free, self._own_share - link.feed.private_cost)
        return free

    def obstacle(self, target: Link | None, size: int) -> Obstacle | None:
        """What a send of `size` bytes must wait for. A buffer that has any room takes any send."""
        outgoing = self._outgoing
        batched = outgoing.batch.size if target is outgoing.batch.target else 0
        if target is None:
            return Bound.SHARED if self.free_bytes(None) <= batched else None
        link = heir_of(target) if target.heir else target
        cost = link.feed.private_cost + batched
        if cost >= link.pace.window:
            return link
        if outgoing.private_cost >= self._joint_bound and cost + size > self._own_share:
            return Bound.JOINT
        return None

    def make_room(self, obstacle: Obstacle, target: Link | None, now: float) -> float:
        """Drop the peers that may be dropped. Returns when it is worth trying again."""
        outgoing = self._outgoing
        outgoing.seal(now)
        if isinstance(obstacle, Link):
            is_retired = obstacle.phase is LinkPhase.RETIRED
            return self._drop_when_due(obstacle, now) if is_retired else math.inf
        if obstacle is Bound.SHARED:
            # While the backlog is full, no peer is ahead, so dropping one would help nobody.
            is_anyone_ahead = outgoing.backlog.cost < outgoing.shared_window
            return self.make_shared_room(now) if is_anyone_ahead else math.inf
        assert target is not None
        # A peer that is itself among those that fill the bound is not being held up by them.
        is_held_up = heir_of(target).feed.private_cost <= self._own_share
        for link in [link for link in outgoing.owed if link.phase is LinkPhase.RETIRED]:
            if outgoing.private_cost >= self._joint_bound:
                outgoing.drop(link, DropReason.LEFT, now)
        while is_held_up and outgoing.private_cost >= self._joint_bound:
            if (due := self._drop_when_due(next(iter(outgoing.owed)), now)) > now:
                return due
        return math.inf

    def make_shared_room(self, now: float) -> float:
        """Like `make_room`, for the shared log alone."""
        log = self._outgoing.log
        while not self.has_shared_room:
            slowest = log.slowest()
            assert slowest is not None
            if (due := self._drop_when_due(slowest, now)) > now:
                return due
        return math.inf

    @property
    def has_shared_room(self) -> bool:
        return self._outgoing.log.lag() < self._outgoing.shared_window

    def _drop_when_due(self, link: Link, now: float) -> float:
        """Returns when that will be, or now if it is done."""
        outgoing = self._outgoing
        if link.phase is LinkPhase.RETIRED:
            outgoing.drop(link, DropReason.LEFT, now)
            return now
        others = (each for each in outgoing.connected if each is not link)
        if not any(other.phase is LinkPhase.LINKED for other in others):
            return math.inf
        oldest = link.feed.oldest
        due = max(link.progress_at, oldest.at if oldest else now) + self._stall
        later = second_look(due, now)
        if later is not None and link in outgoing.connected and not link.has_had_reprieve:
            link.note_progress(later - self._stall, is_reprieve=True)
            return later
        if due - now > 1e-6:
            return due
        outgoing.drop(link, DropReason.STALLED, now)
        return now
