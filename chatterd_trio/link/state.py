"""A link: all that outlives a connection to one peer."""

import itertools
import os
from typing import TYPE_CHECKING

from ..core.intake import Intake, Pool
from ..core.outbox import Outbox
from ..wire.control import ID_SIZE, NO_SECRET, Resume

if TYPE_CHECKING:
    from .events import DropReason
    from .session import Session

_peer_ids = itertools.count(1)


class Peer:
    """The far end of a link. It is the same object through reconnects, and compares by identity."""

    __slots__ = ("_id", "_link", "_name")

    def __init__(self, name: str, link: "Link") -> None:
        self._id = next(_peer_ids)
        self._name = name
        self._link = link

    @property
    def name(self) -> str:
        """From its JOIN. Several peers may share a name."""
        return self._name

    @property
    def id(self) -> int:
        """A number that no other peer of this process has."""
        return self._id

    @property
    def plain(self) -> bool:
        """Whether it has shown that it speaks only v3, and so cannot confirm."""
        return self._link.plain

    def __repr__(self) -> str:
        return f"<Peer {self._name!r} #{self._id}>"


class Link:
    __slots__ = (
        "attempt",
        "charged",
        "dropped_for",
        "finished",
        "gone",
        "id",
        "intake",
        "outbox",
        "peer",
        "peer_secret",
        "plain",
        "pool",
        "progress_at",
        "repeats",
        "reprieved",
        "secret",
        "session",
        "shared_at_drop",
        "skipped",
    )

    def __init__(self, name: str, pool: Pool) -> None:
        self.peer = Peer(name, self)
        self.pool = pool
        self.outbox = Outbox()
        self.intake = Intake(pool, self.wake)
        self.session: Session | None = None
        self.id: bytes | None = None  # from a connector's greeting
        self.secret = os.urandom(ID_SIZE)
        self.peer_secret = NO_SECRET
        self.attempt = 0  # the connector's count of connections, which exposes a stale RESUME
        self.plain = False
        self.finished = False  # the peer has ended its input
        self.gone = False  # it will not resume
        # The dispatcher's notes:
        self.progress_at = 0.0  # since when it has had something to take and has not
        self.reprieved = False  # it has had its second look since then
        self.dropped_for: DropReason | None = None
        self.shared_at_drop = 0  # it misses all that is shared from there on
        self.skipped = 0  # and this many more, less those that it said itself
        self.charged = 0  # its share of the cost of all private messages
        self.repeats = 0  # how much of the backlog that it began with had been sent before

    @property
    def is_identified(self) -> bool:
        """A link of which only the JOIN has come may yet prove to be another one, returning."""
        return self.plain or self.id is not None

    def wake(self) -> None:
        if self.session is not None:
            self.session.wakeup.set()

    def open(self) -> Resume:
        """Ready the intake for a new connection, and say where it stands."""
        intake = self.intake
        intake.open()
        echo = self.peer_secret if intake.started else NO_SECRET
        position = intake.records, intake.messages, intake.partial, intake.confirmed
        return Resume(self.secret, echo, self.attempt, *position, min(intake.limit, 0xFFFF_FFFF))
