"""A link: all that outlives a connection to one peer."""

import enum
from typing import Final

from ..wire.control import NO_SECRET, Feature, Greeting, Resume
from .confirm_delay import ConfirmDelay
from .fairness import Lane
from .feed import Feed
from .intake import Intake
from .pace import Pace
from .peer import Peer
from .terms import Terms


class LinkPhase(enum.Enum):
    ANNOUNCED = enum.auto()  # only a JOIN has come, so it may yet prove to be another link
    LINKED = enum.auto()
    ABSENT = enum.auto()  # its connection is lost, and it may resume
    RETIRED = enum.auto()  # it said goodbye, or has an heir; it holds nobody up
    GONE = enum.auto()


_TRANSITIONS: Final = {
    LinkPhase.ANNOUNCED: {LinkPhase.LINKED, LinkPhase.RETIRED, LinkPhase.GONE},
    LinkPhase.LINKED: {LinkPhase.ABSENT, LinkPhase.RETIRED, LinkPhase.GONE},
    LinkPhase.ABSENT: {LinkPhase.LINKED, LinkPhase.RETIRED, LinkPhase.GONE},
    LinkPhase.RETIRED: {LinkPhase.LINKED, LinkPhase.GONE},
    LinkPhase.GONE: set(),
}


class Link:
    __slots__ = (
        "attempt",
        "confirm_delay",
        "features",
        "feed",
        "finished",
        "has_had_reprieve",
        "heir",
        "id",
        "intake",
        "lane",
        "pace",
        "peer",
        "peer_secret",
        "phase",
        "progress_at",
        "secret",
    )

    def __init__(self, peer: Peer, feed: Feed, terms: Terms, secret: bytes, now: float) -> None:
        self.peer = peer
        self.feed = feed
        self.intake = Intake(terms)
        self.lane = Lane()
        self.confirm_delay = ConfirmDelay()
        self.pace = Pace(terms)  # of what the peer confirms
        self.phase = LinkPhase.ANNOUNCED
        self.id: bytes | None = None  # from the peer's greeting
        self.features = Feature.NONE
        self.secret, self.peer_secret = secret, NO_SECRET
        self.attempt = 0  # the connector's count of connections, which exposes a stale RESUME
        self.finished = False  # the peer has ended its input
        self.heir: Link | None = None  # the new process that took over from this one
        self.progress_at = now  # when it last took anything
        self.has_had_reprieve = False  # since then

    @property
    def tail(self) -> int:
        return self.feed.tail

    @property
    def last_heir(self) -> "Link":
        """Itself, if it has none."""
        link = self
        while link.heir is not None:
            link = link.heir
        return link

    def move_to(self, phase: LinkPhase) -> None:
        if phase is not self.phase:
            assert phase in _TRANSITIONS[self.phase], (self.phase, phase)
            self.phase = phase

    def rename(self, name: str) -> None:
        """For a connector, which knows its peer's real name only from the JOIN."""
        self.peer = Peer(name)

    def meet(self, greeting: Greeting | None, secret: bytes = NO_SECRET) -> None:
        """The peer has shown what it is; with no greeting, a plain one."""
        self.move_to(LinkPhase.LINKED)
        self.heir = None
        self.id = greeting and greeting.id
        self.features = greeting.features if greeting else Feature.NONE
        self.peer._learn(greeting and greeting.features)
        if greeting is None or secret != self.peer_secret:
            self.peer_secret, self.finished = secret, False
            self.intake.forget_stream()

    def count_attempt(self, attempt: int) -> None:
        self.attempt = attempt

    def finish(self) -> None:
        self.finished = True

    def retire(self, heir: "Link | None") -> None:
        self.move_to(LinkPhase.RETIRED)
        self.heir = heir

    def note_progress(self, now: float, *, is_reprieve: bool = False) -> None:
        self.progress_at, self.has_had_reprieve = now, is_reprieve

    def forget_pace(self, terms: Terms) -> None:
        self.pace = Pace(terms)

    def position(self) -> Resume:
        """Where we stand in the peer's stream, for a connection whose intake is open."""
        intake = self.intake
        echo = self.peer_secret if intake.started else NO_SECRET
        position = intake.records, intake.messages, intake.partial, intake.confirmed
        return Resume(self.secret, echo, self.attempt, *position, intake.limit)
