"""A listener's relay: what one member says goes to the others, and then to the listener's user.

Everything passes through one queue, in which the speakers take turns, so all see one order. What
waits in it still counts against its speaker's credit, which bounds it and slows the speaker down.
"""

import math
from collections import deque
from typing import Final, Protocol

from ..wire import records
from ..wire.frames import to_bytes
from .backpressure import Backpressure
from .delivery import Delivery
from .events import Finished
from .fairness import FairQueue
from .inbox import AHEAD_OF_USER, Inbox
from .link import Link
from .members import Members
from .outgoing import Outgoing
from .roll import Roll

_MAX_CHANGES: Final = 65536
_OWN_TURN: Final = 0.01

Item = Delivery | Finished | int  # an int is the record kind of a change in presence


def speaker_of(link: Link) -> bytes:
    return to_bytes(link.peer.name) or b"?"  # no speaker would mean the listener itself


class Room(Protocol):
    """What a listener's role asks of its relay."""

    due_at: float

    @property
    def is_overfull(self) -> bool: ...

    def pass_on(self, link: Link, item: Delivery | Finished) -> None: ...

    def welcome(self, link: Link, earlier_secret: bytes | None) -> None:
        """A new link has shown who it is, and perhaps the secret of an earlier one to this room."""

    def enter(self, link: Link) -> None: ...

    def leave(self, link: Link, *, timed_out: bool) -> None: ...

    def succeed(self, elder: Link, heir: Link) -> None:
        """To the others, a member that restarts before it has timed out was never away."""

    def return_from_elsewhere(self, link: Link) -> bool:
        """It may have been with another listener. Returns whether its feed begins anew."""

    def take_moved(self) -> list[Link]:
        """Absent members that another listener of this room has now."""

    def advance(self, now: float) -> None: ...

    def drain(self, now: float) -> None: ...


class LocalRoom:
    """One that has a single listener."""

    def __init__(
        self, members: Members, outgoing: Outgoing, backpressure: Backpressure, inbox: Inbox
    ) -> None:
        self._members = members
        self._outgoing = outgoing
        self._backpressure = backpressure
        self._inbox = inbox
        self._queue: FairQueue[tuple[Link, Item]] = FairQueue()
        self._unkept: deque[tuple[int, Delivery | Finished]] = deque()  # on its way to a store
        self._roll = Roll(members, outgoing)
        self._changes = 0  # of presence, in the queue
        self._has_had_turn = False  # since the listener's own broadcasts last had one
        self.due_at = math.inf

    @property
    def is_overfull(self) -> bool:
        return self._changes >= _MAX_CHANGES

    def pass_on(self, link: Link, item: Item) -> None:
        cost = item.weight if isinstance(item, Delivery) else 0
        self._changes += isinstance(item, int)
        self._queue.put((link, item), link.lane, cost)

    def welcome(self, link: Link, earlier_secret: bytes | None) -> None:
        pass

    def enter(self, link: Link) -> None:
        self.pass_on(link, records.JOINED)

    def leave(self, link: Link, *, timed_out: bool) -> None:
        self.pass_on(link, records.TIMED_OUT if timed_out else records.LEFT)

    def succeed(self, elder: Link, heir: Link) -> None:
        self._roll.hand_over(elder, heir)

    def return_from_elsewhere(self, link: Link) -> bool:
        """That was another room, so it is still owed all that it was."""
        return False

    def take_moved(self) -> list[Link]:
        return []

    def advance(self, now: float) -> None:
        backpressure = self._backpressure
        self.due_at = math.inf
        if self._members.want_history:
            self._members.tell_history(now)
        self._show(self._outgoing.kept)
        while self._queue.size and self._inbox.waiting_weight < AHEAD_OF_USER:
            if not backpressure.has_shared_space:
                self.due_at = backpressure.make_shared_space(now)
                if not backpressure.has_shared_space:
                    return
            if self._has_had_turn and backpressure.take_waiting_broadcast():
                # That sender is being woken, and the room would refill the space before it runs.
                self._has_had_turn, self.due_at = False, now + _OWN_TURN
                return
            self._has_had_turn = True
            self._pass_one(now)

    def drain(self, now: float) -> None:
        while self._queue.size:
            self._pass_one(now)
        self._show(self._outgoing.given)

    def _pass_one(self, now: float) -> None:
        link, item = self._queue.pop()
        if isinstance(item, int):
            self._changes -= 1
            self._change_presence(link, item, now)
            return
        if isinstance(item, Delivery):
            self._outgoing.relay(item.record.spoken_by(speaker_of(link)), link, now)
        self._unkept.append((self._outgoing.given, item))
        self._show(self._outgoing.kept)

    def _show(self, mark: int) -> None:
        """Our user's dealing with a message confirms it, so first it is kept for the others."""
        while self._unkept and self._unkept[0][0] <= mark:
            if isinstance(item := self._unkept.popleft()[1], Delivery):
                self._inbox.put(item)
            else:
                self._inbox.post(item)

    def _change_presence(self, link: Link, kind: int, now: float) -> None:
        if kind != records.JOINED:
            self._roll.leave(link, kind, link, now)
        elif not link.peer.guest:
            self._roll.enter(link, speaker_of(link), link, now)
