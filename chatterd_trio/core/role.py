"""What differs between a connector and a listener. A role knows links, and no connections."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from ..wire.control import Greeting, Resume, Start
from ..wire.records import Record
from .delivery import Delivery
from .events import Reason
from .link import Link
from .peer import Peer


class RefusedError(Exception):
    """A listener will not take this peer."""


class IncompleteError(Exception):
    """We take only a whole stream, and this peer's cannot be. The text is for both ends."""


class Resumed(NamedTuple):
    start: Start
    repeats: int = 0  # messages that an earlier process of the peer may have dealt with


class Role(Protocol):
    dials: bool  # and so may be told of gaps and of other speakers
    is_done: bool  # the endpoint is to close
    reconnects: int
    is_watchful: bool  # `advance` may have work after any event
    due_at: float  # and otherwise only from this time on

    def links(self) -> Iterable[Link]: ...

    def known(self) -> Iterable[tuple[Link, Link | None]]:
        """Also those that have said goodbye, each with what has been sent to its name since."""

    def target(self, peer: Peer | str | None, now: float) -> Link | None:
        """Where a send goes; None is to everyone. Raises KeyError for a peer that is not ours."""

    def named(self, name: str) -> Link | None:
        """The latest of that name that is linked now, and is no guest."""

    # A connection's handshake. Each of these may raise RefusedError or IncompleteError.

    def first_frames(self) -> bytes:
        """What follows our GREETING on a new connection: a connector's RESUME."""

    def answer(self, link: Link) -> bytes:
        """What answers the peer's RESUME, ahead of our START: a listener's RESUME."""

    def has_place(self) -> bool:
        """Whether `announce` would give a link."""

    def announce(self, name: str, now: float) -> Link:
        """The link for a peer of which only the JOIN is known."""

    def take_plain(self, link: Link, now: float) -> int:
        """Returns how many messages may repeat."""

    def recognise(
        self, name: str, greeting: Greeting, theirs: Resume, *, is_in: bool
    ) -> Link | None:
        """The link that this peer is coming back to. `is_in`: it has been announced."""

    def welcome_back(self, link: Link, announced: Link | None, now: float) -> None:
        """It was recognised, and its old connection has been ended."""

    def resume(self, link: Link, greeting: Greeting, theirs: Resume, now: float) -> Resumed: ...

    # A link's life

    def attached(self, link: Link) -> None:
        """It has a connection again, or takes messages again after a drop."""

    def deliver(self, delivery: Delivery) -> None: ...

    def hear_notice(self, link: Link, record: Record) -> None:
        """A record without messages has arrived."""

    def hear_goodbye(self, link: Link, now: float, *, is_incomplete: bool) -> None: ...

    def waits_out_hang_up(self, link: Link | None, heard_at: float) -> bool: ...

    def detached(self, link: Link, reason: Reason, now: float, *, heard_at: float) -> None: ...

    def failed(self, address: str, reason: Reason, detail: str, *, has_hung_up: bool) -> None:
        """A connection has ended that never had a link."""

    def advance(self, now: float) -> None:
        """Do whatever has become possible or fallen due."""

    # Closing

    @property
    def owes_end(self) -> bool:
        """Whether leaving in good order includes declaring the end of input."""

    @property
    def awaits_goodbyes(self) -> bool:
        """Whether a peer may not have heard yet that its own end of input is confirmed."""

    def drain(self, now: float) -> None:
        """Pass on all that waits, space or not, because the endpoint is closing."""
