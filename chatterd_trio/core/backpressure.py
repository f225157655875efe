"""When a sender must wait, and when the peer that it waits for is dropped instead.

A peer is dropped only if it holds up other peers, and has taken nothing for the stall time. One
that has said goodbye, or has an heir, is dropped as soon as it is in the way.
"""

import enum
import math

from .events import DropReason
from .link import Link, LinkPhase
from .members import Members
from .outgoing import Outgoing
from .second_look import second_look
from .terms import Terms


class Bound(enum.Enum):
    SHARED = enum.auto()  # on broadcasts and what a room relays
    JOINT = enum.auto()  # on all messages for single peers together


Obstacle = Bound | Link  # a link, when its own buffer is full


class Backpressure:
    def __init__(self, terms: Terms, members: Members, outgoing: Outgoing) -> None:
        self._stall = terms.stall
        self._outgoing = outgoing
        self._members = members
        self._has_waiting_broadcast = False
        self.own_share = members.own_share

    def free_bytes(self, target: Link | None) -> int:
        """What the open batch may grow to."""
        members = self._members
        if target is None:
            return members.shared_window - max(members.backlog.cost, members.log.lag())
        link = target.last_heir
        free = link.pace.window - link.feed.private_cost
        if members.private_cost >= members.joint_bound:
            return min(free, self.own_share - link.feed.private_cost)
        return free

    def obstacle(self, target: Link | None, size: int) -> Obstacle | None:
        """What a send of `size` bytes must wait for. A buffer that has any space takes any send."""
        members = self._members
        batched = self._outgoing.batch.size if target is self._outgoing.batch.target else 0
        if target is None:
            return Bound.SHARED if self.free_bytes(None) <= batched else None
        link = target.last_heir if target.heir else target
        cost = link.feed.private_cost + batched
        if cost >= link.pace.window:
            return link
        if members.private_cost >= members.joint_bound and cost + size > self.own_share:
            return Bound.JOINT
        return None

    def line(self, target: Link | None) -> Link | None:
        """Whose relief a sender waits for."""
        return target and target.last_heir

    def make_space(self, obstacle: Obstacle, target: Link | None, now: float) -> float:
        """Drop the peers that may be dropped. Returns when it is worth trying again."""
        members = self._members
        self._outgoing.seal(now)
        if isinstance(obstacle, Link):
            is_retired = obstacle.phase is LinkPhase.RETIRED
            return self._drop_when_due(obstacle, now) if is_retired else math.inf
        if obstacle is Bound.SHARED:
            self._has_waiting_broadcast = True
            # While the backlog is full, no peer is ahead, so dropping one would help nobody.
            is_anyone_ahead = members.backlog.cost < members.shared_window
            return self.make_shared_space(now) if is_anyone_ahead else math.inf
        assert target is not None
        # A peer that is itself among those that fill the bound is not being held up by them.
        is_held_up = target.last_heir.feed.private_cost <= self.own_share
        for link in [link for link in members.owed if link.phase is LinkPhase.RETIRED]:
            if members.private_cost >= members.joint_bound:
                members.drop(link, DropReason.LEFT)
        while is_held_up and members.private_cost >= members.joint_bound:
            if (due := self._drop_when_due(next(iter(members.owed)), now)) > now:
                return due
        return math.inf

    def take_waiting_broadcast(self) -> bool:
        """Whether a broadcast of our own has found no space since the last call."""
        is_waiting, self._has_waiting_broadcast = self._has_waiting_broadcast, False
        return is_waiting

    def make_shared_space(self, now: float) -> float:
        """Like `make_space`, for the shared log alone."""
        log = self._members.log
        while log.lag() >= self._members.shared_window:
            slowest = log.slowest()
            assert slowest is not None
            if (due := self._drop_when_due(slowest, now)) > now:
                return due
        return math.inf

    @property
    def has_shared_space(self) -> bool:
        return self._members.log.lag() < self._members.shared_window

    def _drop_when_due(self, link: Link, now: float) -> float:
        """Returns when that will be, or now if it is done."""
        members = self._members
        if link.phase is LinkPhase.RETIRED:
            members.drop(link, DropReason.LEFT)
            return now
        others = (each for each in members.connected if each is not link)
        if not any(other.phase is LinkPhase.LINKED and not other.peer.guest for other in others):
            return math.inf
        oldest = link.feed.oldest
        due = max(link.progress_at, oldest.at if oldest else now) + self._stall
        later = second_look(due, now)
        if later is not None and link in members.connected and not link.has_had_reprieve:
            link.note_progress(later - self._stall, is_reprieve=True)
            return later
        if due - now > 1e-6:
            return due
        members.drop(link, DropReason.STALLED)
        return now


class StorePressure(Backpressure):
    """With a store, all senders wait for its `free_bytes`, and none for a link."""

    def obstacle(self, target: Link | None, size: int) -> Obstacle | None:
        return Bound.SHARED if self.free_bytes(target) <= self._outgoing.batch.size else None

    def line(self, target: Link | None) -> Link | None:
        return None
