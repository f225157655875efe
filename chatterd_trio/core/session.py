"""One connection, as the core knows it: its phase, its link, and the frames that wait to go out.

    OPENED ── JOIN ──▶ JOINED ─┬─ GREETING ──▶ GREETED ── RESUME ──▶ CONFIRMING
                               └─ any other frame ─────────────────▶ PLAIN

From any of those it may go on to PARTING (our last frames are going out), to HUNG_UP (the peer has
closed, and the deadline runs on) and to ENDED.
"""

import enum
from typing import Final

from ..wire import frames
from ..wire.control import Greeting
from ..wire.frames import Decoder, Piece
from .events import Reason
from .flow import Flow
from .link import Link
from .plain_flow import PlainFlow
from .pulse import Pulse
from .vitals import NameCheck

PING: Final = frames.frame(frames.PING)
CLEAN_CLOSE: Final = "it closed the connection"
# An idle link refreshes its round-trip time along with a heartbeat, but no more often than this.
_PROBE_PERIOD: Final = 10.0
_PROBE_BEATS: Final = 10


class Phase(enum.Enum):
    OPENED = enum.auto()
    JOINED = enum.auto()
    GREETED = enum.auto()
    CONFIRMING = enum.auto()
    PLAIN = enum.auto()
    PARTING = enum.auto()
    HUNG_UP = enum.auto()
    ENDED = enum.auto()


_ENDINGS: Final = {Phase.PARTING, Phase.HUNG_UP, Phase.ENDED}
_TRANSITIONS: Final = {
    Phase.OPENED: {Phase.JOINED, *_ENDINGS},
    Phase.JOINED: {Phase.GREETED, Phase.PLAIN, *_ENDINGS},
    Phase.GREETED: {Phase.CONFIRMING, *_ENDINGS},
    Phase.CONFIRMING: _ENDINGS,
    Phase.PLAIN: _ENDINGS,
    Phase.PARTING: {Phase.ENDED},
    Phase.HUNG_UP: {Phase.ENDED},
    Phase.ENDED: set(),
}

Ending = tuple[Reason, str]


class Session:
    __slots__ = (
        "_control",
        "_has_untold_progress",
        "_is_ping_due",
        "_probe_at",
        "address",
        "beat_period",
        "decoder",
        "ending",
        "flow",
        "greeting",
        "hang_up",
        "has_exchanged",
        "heard_at",
        "is_open",
        "last_frames_failed",
        "link",
        "name",
        "phase",
        "timeout",
        "why_barred",
    )

    def __init__(
        self, address: str, why_barred: NameCheck, opening: bytes, pulse: Pulse, now: float
    ) -> None:
        self.address = address
        self.why_barred = why_barred
        self.decoder = Decoder()
        self.phase = Phase.OPENED
        self.is_open = True  # it has not reached any of the three endings
        self.heard_at = now
        self.name = ""
        self.greeting: Greeting | None = None
        self.link: Link | None = None
        self.flow: Flow | PlainFlow | None = None
        self.has_exchanged = False  # it has had a flow
        self.beat_period: float | None = pulse.heartbeat
        self.timeout = pulse.timeout
        self.hang_up: str | None = None  # how the peer closed
        self.ending: Ending | None = None  # known from PARTING on
        self.last_frames_failed = False  # a reset or the deadline came while it was PARTING
        self._control = opening  # frames that go ahead of any messages
        self._is_ping_due = self._has_untold_progress = False
        self._probe_at = now + _PROBE_PERIOD

    def _move_to(self, phase: Phase) -> None:
        assert phase in _TRANSITIONS[self.phase], (self.phase, phase)
        self.phase = phase
        if phase in _ENDINGS:
            self.is_open, self.beat_period = False, None

    def join(self, name: str) -> None:
        self._move_to(Phase.JOINED)
        self.name = name

    def greet(self, greeting: Greeting) -> None:
        self._move_to(Phase.GREETED)
        self.greeting = greeting

    def agree(self, pulse: Pulse) -> None:
        self.beat_period, self.timeout = pulse

    def attach(self, link: Link) -> None:
        self.link = link

    def begin(self, flow: Flow | PlainFlow) -> None:
        self._move_to(Phase.CONFIRMING if isinstance(flow, Flow) else Phase.PLAIN)
        self.flow, self.has_exchanged = flow, True

    def stop_exchange(self) -> None:
        """Nothing more is taken or confirmed, either way."""
        self.flow = None

    def say_goodbye(self, ending: Ending) -> None:
        self._move_to(Phase.PARTING)
        self.ending = ending

    def hung_up(self, how: str) -> None:
        self._move_to(Phase.HUNG_UP)
        self.hang_up, self.flow = how, None

    def end(self, ending: Ending) -> Ending:
        """The first reason wins, and is returned."""
        is_failure = ending[0] is not Reason.CLOSED and ending[1] != CLEAN_CLOSE
        self.last_frames_failed = self.phase is Phase.PARTING and is_failure
        self._move_to(Phase.ENDED)
        self.ending = self.ending or ending
        self.flow = None
        return self.ending

    @property
    def is_read(self) -> bool:
        return self.is_open or self.phase is Phase.PARTING

    def hear(self, data: bytes, now: float) -> bool:
        """Returns whether it needs decoding. An idle link hears only PING, which does not."""
        self.heard_at = now
        return data != PING or self.flow is None or not self.decoder.is_between_frames

    # Writing

    def send(self, control: bytes) -> None:
        self._control += control

    def note_untold_progress(self) -> None:
        """There is no hurry: the next heartbeat can report it."""
        self._has_untold_progress = True

    def beat(self, now: float, *, can_write: bool) -> bool:
        """Returns whether the caller is to write a bare PING. If not, `next_frames` has one."""
        link, flow = self.link, self.flow
        has_news = self._has_untold_progress or (link and link.trunk.wants_beat)
        if link and type(flow) is Flow and (flow.told_holding or link.may_hold):
            has_news = True
        if can_write and now < self._probe_at and not has_news:
            return True
        self._is_ping_due = True
        self._probe_at = now + max(_PROBE_PERIOD, _PROBE_BEATS * (self.beat_period or 0))
        return False

    @property
    def has_output(self) -> bool:
        flow = self.flow
        if self._control or self._is_ping_due:
            return True
        if self.is_open:
            return flow is not None and flow.has_output
        return isinstance(flow, PlainFlow) and flow.is_within_frames

    def next_frames(self, budget: int, now: float) -> list[Piece]:
        control, probe = self._control, self._is_ping_due
        self._control, self._is_ping_due, self._has_untold_progress = b"", False, False
        if probe and self.is_open:
            control += PING
        if self.flow is None or not (self.is_open or isinstance(self.flow, PlainFlow)):
            return [control] if control else []
        return self.flow.next_frames(control, budget if self.is_open else 0, now, probe=probe)
