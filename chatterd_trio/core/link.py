"""A link: all that outlives a connection to one peer."""

import enum
from typing import Final

from ..wire.control import NO_SECRET, Feature, Greeting, Lineage, Resume
from .channels.channel import Channel
from .channels.commons import Commons
from .channels.trunk import Trunk
from .confirm_delay import ConfirmDelay
from .fairness import Lane
from .feed import Feed
from .inlet import Inlet
from .intake import Intake
from .numbering import Numbering
from .pace import Pace
from .peer import Peer
from .terms import Terms
from .vitals import Vitals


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
        "inlet",
        "intake",
        "lane",
        "lineage",
        "numbering",
        "owed_alone",
        "pace",
        "passes_over_repeats",
        "peer",
        "peer_secret",
        "phase",
        "progress_at",
        "secret",
        "trunk",
        "untagged",
        "vitals",
    )

    def __init__(
        self, peer: Peer, feed: Feed, commons: Commons[Channel], secret: bytes, now: float
    ) -> None:
        terms = commons.terms
        self.peer = peer
        self.feed = feed
        self.intake = Intake(terms)
        self.inlet = Inlet()
        self.trunk = Trunk(commons)
        self.numbering = Numbering(secret + b"to")  # of messages for this peer alone
        self.untagged = Numbering(secret + b"from")  # of its own, if it does not number them
        self.owed_alone: int | None = None  # messages in a spool, of which the feed is a window
        self.lane = Lane()
        self.confirm_delay = ConfirmDelay()
        self.pace = Pace(terms)  # of what the peer confirms
        self.phase = LinkPhase.ANNOUNCED
        self.id: bytes | None = None  # from the peer's greeting
        self.lineage: Lineage | None = None  # without a state directory, its id and run 0
        self.features = Feature.NONE
        self.passes_over_repeats = False  # of what went to the process before it
        self.secret, self.peer_secret = secret, NO_SECRET
        self.vitals = Vitals(terms.timeout)
        self.attempt = 0  # the connector's count of connections, which exposes a stale RESUME
        self.finished = False  # the peer has ended its input
        self.heir: Link | None = None  # the new process that took over from this one
        self.progress_at = now  # when it last took anything
        self.has_had_reprieve = False  # since then

    @property
    def tail(self) -> int:
        return self.feed.tail

    @property
    def is_owed_alone(self) -> bool:
        return bool(self.feed.private_cost if self.owed_alone is None else self.owed_alone)

    @property
    def messages_owed_alone(self) -> int:
        return self.feed.private_messages if self.owed_alone is None else self.owed_alone

    @property
    def may_hold(self) -> bool:
        """Anything for the peer. It is quick, for each beat of an idle link."""
        return self.feed.unconfirmed > 0 or (
            len(self.trunk) > 0 and self.trunk.has_unconfirmed_lines
        )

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
        before, self.id = self.lineage, greeting and greeting.id
        self.lineage = greeting and (greeting.lineage or Lineage(greeting.id, 0, greeting.id))
        self.features = greeting.features if greeting else Feature.NONE
        self.peer._learn(greeting and greeting.features)
        if greeting is None or secret != self.peer_secret:
            is_another = bool(before and self.lineage and before.id != self.lineage.id)
            self.passes_over_repeats = Feature.EXACTLY_ONCE in self.features and not is_another
            self.peer_secret, self.finished = secret, False
            self.intake.forget_stream(has_tags=Feature.TAGS in self.features)
            self.feed.outbox.send_tags(Feature.TAGS in self.features)
            self.trunk.forget_peer()

    def restore(self, lineage: Lineage) -> None:
        """It stands for a peer of an earlier process, until that peer comes as its heir."""
        self.move_to(LinkPhase.LINKED)
        self.move_to(LinkPhase.ABSENT)
        self.lineage = lineage

    def count_owed_alone(self, messages: int) -> None:
        self.owed_alone = messages

    def count_attempt(self, attempt: int) -> None:
        self.attempt = attempt

    def renew_secret(self, secret: bytes) -> None:
        """Before the peer has been told of it."""
        self.secret = secret

    def finish(self) -> None:
        self.finished = True

    def retire(self, heir: "Link | None") -> None:
        self.move_to(LinkPhase.RETIRED)
        self.heir = heir
        self.trunk.reset_all("the peer restarted" if heir else "the peer has left")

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


def is_reused(new: Lineage | None, known: Lineage | None) -> bool:
    """Whether a process has come from a state directory that we have seen as far on, or further."""
    if new is None or known is None or new.id != known.id or not new.run:
        return False
    return new.run < known.run or (new.run == known.run and new.process != known.process)
