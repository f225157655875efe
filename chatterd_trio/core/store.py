"""Where an endpoint keeps what it sends and relays. This one keeps it in memory.

A state directory (`spool`) and JetStream (`broker`) each put their own way in, backpressure and
room in its place. A link's feed is then only a window on their logs.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..wire.control import Lineage
from .agenda import Agenda
from .backpressure import Backpressure
from .channels.channel import Channel
from .gathering import Gathering
from .inbox import Inbox
from .incoming import Incoming
from .link import Link
from .members import Members
from .outgoing import Outgoing
from .repeats import Key, Repeats
from .room import LocalRoom, Room
from .terms import Terms

Restore = Callable[[str, Lineage], Link]


class Basis(NamedTuple):
    """What a node has ahead of its store."""

    terms: Terms
    id: bytes
    dials: bool
    members: Members
    inbox: Inbox
    agenda: Agenda
    gathering: Gathering | None


class Store:
    is_lasting = False  # what is unconfirmed when the endpoint closes is sent by its next process
    after_step: Callable[[float], None] | None = None  # of the node
    attend: Callable[[Channel, float], None] | None = None  # to channels that it has opened

    def __init__(
        self,
        basis: Basis,
        outgoing: Outgoing,
        backpressure: Backpressure,
        seen: dict[Key, tuple[int, int]] | None = None,
    ) -> None:
        """For `seen`, see Repeats."""
        self._basis = basis
        self.outgoing = outgoing
        self.backpressure = backpressure
        self.incoming = Incoming(basis.terms, basis.inbox, basis.agenda, Repeats(seen))

    def open_room(self) -> Room:
        basis = self._basis
        return LocalRoom(basis.members, self.outgoing, self.backpressure, basis.inbox)

    def restore_peers(self, restore: Restore | None) -> None:
        """Give a link to each peer of an earlier process. A connector has no way to."""


OpenStore = Callable[[Basis], Store]


def in_memory(basis: Basis) -> Store:
    outgoing = Outgoing(basis.members, basis.id, basis.gathering)
    return Store(basis, outgoing, Backpressure(basis.terms, basis.members, outgoing))
