"""What one connection's frames mean, and what to write next. No method here waits.

    JOIN ─┬─ GREETING ── RESUME ── a ConfirmedExchange
          └─ any other frame ───── a PlainExchange

The peer counts as linked from its JOIN, but that is reported only when all that came with the JOIN
has been read, by which time a chatterd-trio peer is nearly always known for who it is.
"""

import logging
from typing import TYPE_CHECKING, Final

import trio

from ..transport.address import Address, to_name
from ..transport.tls import name_problem
from ..wire import frames, records
from ..wire.control import Greeting, Resume
from ..wire.frames import Decoder, ProtocolError
from .events import Reason
from .exchange import ConfirmedExchange, PlainExchange
from .state import Link
from .waking import Wakeup

if TYPE_CHECKING:
    from .station import Station

_PING: Final = frames.frame(frames.PING)
_MIN_HEARTBEAT: Final = 0.02
# An idle link refreshes its round-trip time this often, along with a heartbeat.
_PROBE_PERIOD: Final = 10.0

_trace: Final = logging.getLogger("chatterd_trio.frames")


class RefusedError(Exception):
    """A listener will not take this peer."""


class Session:
    __slots__ = (
        "_beats",
        "_certified",
        "_control",
        "_decoder",
        "_ping_due",
        "_probe_at",
        "_scope",
        "_trace_decoder",
        "address",
        "brought_loose",
        "ending",
        "exchange",
        "greeting",
        "hang_up",
        "link",
        "name",
        "parting",
        "silence",
        "station",
        "wakeup",
    )

    def __init__(
        self, station: "Station", address: Address, certified: frozenset[str] | None
    ) -> None:
        self.station = station
        self.address = address
        self._certified = certified
        self._decoder = Decoder()
        self._trace_decoder = Decoder() if _trace.isEnabledFor(logging.DEBUG) else None
        self._control = b""  # frames that go ahead of any messages
        self._ping_due = False
        self._probe_at = trio.current_time() + _PROBE_PERIOD
        self.wakeup = Wakeup()  # the writer's; it is set when there is more to write than a PING
        self.name: str | None = None
        self.greeting: Greeting | None = None
        self.link: Link | None = None
        self.exchange: PlainExchange | ConfirmedExchange | None = None
        self.brought_loose = False
        self.hang_up: str | None = None
        self.parting: tuple[Reason, str] | None = None  # the ending, once our last frames are out
        self.ending: tuple[Reason, str] | None = None
        self.send(station.opening)
        self.silence = trio.CancelScope()  # the reader's, once that runs

    # Beginning and ending

    def begin(self, scope: trio.CancelScope) -> None:
        self._scope = scope
        self._beats = self.station.heartbeat.add(self, self.station.settings.heartbeat)
        self.station.sessions.add(self)

    def end(self, reason: Reason, detail: str = "") -> None:
        if self.ending is None:
            self.ending = self.parting or (reason, detail)
            self._scope.cancel()
            self._beats.cancel()
            self.station.ended(self, *self.ending)
            self.link = self.exchange = None

    def time_out(self) -> None:
        if self.link is not None and self.link.finished:
            self.end(Reason.FINISHED)
        else:
            self.end(Reason.TIMED_OUT, self.hang_up or "it went silent")

    def hung_up(self, how: str) -> None:
        self.hang_up = how
        self.wakeup.set()
        self._beats.cancel()
        if self.parting or not self.station.waits_out_hang_up(self):
            self.end(Reason.HUNG_UP, how)

    def part(self, reason: Reason, detail: str = "") -> None:
        """End in good order: our last frames, and then EOF."""
        if self.hang_up or (self.link is None and self.greeting is None):
            self.end(reason, detail)
        elif self.parting is None:
            self.parting = reason, detail
            self._beats.cancel()
            self.wakeup.set()
            if self.exchange is not None:
                self.exchange.part()

    def slept(self, seconds: float) -> None:
        self.silence.deadline = max(self.silence.deadline - seconds, trio.current_time())

    # Writing

    def send(self, control: bytes) -> None:
        self._control += control
        self.wakeup.set()

    def beat(self, now: float) -> None:
        self._ping_due = True
        if now < self._probe_at and not self._trace_decoder:
            self.wakeup.nudge()
        else:
            self._probe_at = now + _PROBE_PERIOD
            self.wakeup.set()

    def outgoing(self) -> bytes:
        """If more remains to be written, `wakeup` is left set."""
        beat, self._ping_due = self._ping_due, False
        if not self.wakeup.is_set:  # an idle link's whole work
            return _PING * beat
        self.wakeup.is_set = False
        data, self._control = self._control, b""
        if self.hang_up:
            return data  # a peer that only half closed still gets the answer to its JOIN
        data += _PING * beat
        if self.exchange is not None and self.link is not None:
            dispatcher = self.station.dispatcher
            # Behind a backlog of our own, the open batch is left to grow.
            is_held_back = dispatcher.batch.size and self.link.outbox.has_unsent
            if dispatcher.batch.size and not is_held_back:
                dispatcher.seal()
                self.wakeup.is_set = False  # which sealing has just set
            data = self.exchange.outgoing(data, beat=beat)
            if is_held_back and data:
                self.wakeup.set()
        if self._trace_decoder is not None:
            for kind, payloads in self._trace_decoder.feed(data):
                self._log(">", kind, payloads)
        return data

    @property
    def has_output(self) -> bool:
        return self._ping_due or self.wakeup.is_set

    def written(self) -> None:
        if self.exchange is not None and not self.hang_up:
            self.exchange.written()

    # Reading

    def receive(self, data: bytes) -> None:
        """Raises ProtocolError."""
        self.brought_loose = False
        if self.ending or (data == _PING and self._can_skip_ping()):
            return
        try:
            for kind, payloads in self._decoder.feed(data):
                if self._trace_decoder is not None:
                    self._log("<", kind, payloads)
                self._on_frames(kind, payloads)
                if self.ending:
                    return
            # Our own name may be our own JOIN coming back, which the next frame will tell.
            undecided = not (self.link or self.greeting or self.parting)
            if undecided and self.name not in (None, self.station.settings.name):
                self.station.link_unknown(self, wait_if_full=True)
        except RefusedError as refusal:
            self.send(frames.frame(frames.REFUSE, str(refusal).encode()))
            self.part(Reason.REFUSED, str(refusal))

    def _can_skip_ping(self) -> bool:
        """It is all that an idle link hears, and has done its job by arriving."""
        return bool(self.exchange and self._decoder.is_between_frames and not self._trace_decoder)

    def _on_frames(self, kind: int, payloads: list[bytes]) -> None:
        if self.name is None:
            if kind != frames.JOIN:
                raise ProtocolError(f"it sent {_type_name(kind)} before JOIN")
            self.name = to_name(frames.clip_name(payloads[0]))
            if problem := name_problem(self.name, self._certified):
                raise ProtocolError(problem)
        elif self.parting and self.parting[0] is Reason.REFUSED:
            return
        elif self.exchange or self.greeting or not self._is_greeting(kind, payloads[0]):
            self._on_later_frames(kind, payloads)

    def _on_later_frames(self, kind: int, payloads: list[bytes]) -> None:
        if kind == frames.MSG:
            self._on_loose(records.of_messages(payloads))
        elif kind == frames.DELIVER and self.station.dials:
            for payload in payloads:
                speaker, nul, text = payload.partition(b"\0")
                if nul:
                    self._on_loose(records.of_messages([text], frames.clip_name(speaker)))
        elif self.exchange is not None:
            self.exchange.on_frames(kind, payloads)
        elif kind == frames.REFUSE:
            self.end(Reason.REFUSED, f"it refused us: {to_name(payloads[0][:200])}")
        elif (
            kind == frames.RESUME
            and self.greeting
            and not (self.parting or (self.link and self.link.gone))
        ):
            theirs = Resume.parse(payloads[0])
            link, start = self.station.link_resuming(self, self.greeting.id, theirs)
            self.exchange = ConfirmedExchange(self, link, credit=theirs.credit)
            self.exchange.begin(start)

    def _is_greeting(self, kind: int, payload: bytes) -> bool:
        """Decide by the frame after JOIN what kind of peer this is."""
        station = self.station
        greeting = Greeting.parse(payload) if kind == frames.GREETING else None
        if greeting is None:
            self.exchange = PlainExchange(self, station.link_plain(self))
            self.wakeup.set()
            return False
        if greeting.id == station.id:
            raise ProtocolError("it is not a peer: our own greeting came back")
        self.greeting = greeting
        period = max(greeting.timeout_ms / 3000, _MIN_HEARTBEAT)
        if period < station.settings.heartbeat:
            self._beats.cancel()
            self._beats = station.heartbeat.add(self, period)
        return True

    def _on_loose(self, record: records.Record) -> None:
        link = self.link or self.station.link_unknown(self, wait_if_full=False)
        assert link is not None
        self.brought_loose = True
        self.station.received(link, record, loose=True)

    def _log(self, direction: str, kind: int, payloads: list[bytes]) -> None:
        size = sum(map(len, payloads))
        _trace.debug(
            "%s %s %s x%d, %d bytes", self.address, direction, _type_name(kind), len(payloads), size
        )


def _type_name(kind: int) -> str:
    return frames.TYPE_NAMES.get(kind, f"type {kind:02X}")
