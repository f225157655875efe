"""What one connection's frames mean, and what to write next. No method here waits.

    JOIN ─┬─ GREETING ── RESUME ── a flow of START, DATA and CONFIRM
          └─ any other frame ───── a plain peer

The peer counts as linked from its JOIN, but that is reported only when all that came with the JOIN
has been read, by which time a chatterd-trio peer is nearly always known for who it is.
"""

import logging
from typing import TYPE_CHECKING, Final

import trio

from ..protocol import frames, records
from ..protocol.control import Greeting, Resume, Start
from ..protocol.flow import Flow
from ..protocol.frames import Decoder, ProtocolError
from .address import Address, to_name
from .events import Gap, Reason
from .state import Link
from .tls import name_problem
from .waking import Wakeup

if TYPE_CHECKING:
    from .station import Station

_PING: Final = frames.frame(frames.PING)
_WRITE_BYTES: Final = 1 << 20
_MIN_HEARTBEAT: Final = 0.02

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
        "_scope",
        "_trace_decoder",
        "address",
        "brought_loose",
        "ending",
        "flow",
        "greeting",
        "hang_up",
        "link",
        "name",
        "parting",
        "plain",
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
        self._control = station.opening  # frames that go ahead of any messages
        self._ping_due = False
        self.wakeup = Wakeup()  # the writer's
        self.name: str | None = None
        self.greeting: Greeting | None = None
        self.plain = False
        self.link: Link | None = None
        self.flow: Flow | None = None
        self.brought_loose = False
        self.hang_up: str | None = None
        self.parting: tuple[Reason, str] | None = None  # the ending, once our last frames are out
        self.ending: tuple[Reason, str] | None = None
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
            self.link = self.flow = None

    def time_out(self) -> None:
        if self.link is not None and self.link.finished:
            self.end(Reason.FINISHED)
        else:
            self.end(Reason.TIMED_OUT, self.hang_up or "it went silent")

    def hung_up(self, how: str) -> None:
        self.hang_up = how
        self._beats.cancel()
        if self.parting or not self.station.waits_out_hang_up(self):
            self.end(Reason.HUNG_UP, how)

    def part(self, last_frame: bytes, reason: Reason, detail: str = "") -> None:
        """End in good order: the last confirmation, `last_frame`, and then EOF."""
        if self.hang_up or (self.link is None and self.greeting is None):
            self.end(reason, detail)
        elif self.parting is None:
            self.parting = reason, detail
            self._beats.cancel()
            if self.flow is not None:
                self.send(self.flow.outgoing(0, trio.current_time()))
            self.send(last_frame if self.greeting else b"")

    def slept(self, seconds: float) -> None:
        self.silence.deadline = max(self.silence.deadline - seconds, trio.current_time())

    # Writing

    def send(self, control: bytes) -> None:
        self._control += control
        self.wakeup.set()

    def beat(self) -> None:
        self._ping_due = True
        self.wakeup.set()

    def outgoing(self) -> bytes:
        data, self._control = self._control, b""
        link, flow = self.link, self.flow
        if self.parting is None:
            beat, self._ping_due = self._ping_due, False
            if beat:
                data += _PING
            if link is not None and not link.outbox.has_unsent:
                self.station.dispatcher.seal()
            if flow is not None:
                data += flow.outgoing(_WRITE_BYTES, trio.current_time(), probe=beat)
            elif link is not None and self.plain:
                data += b"".join(map(records.as_plain_frames, link.outbox.take_whole(_WRITE_BYTES)))
                if not data:
                    self.written()  # a record such as END has no frames in v3
        if self._trace_decoder is not None:
            for kind, payloads in self._trace_decoder.feed(data):
                self._log(">", kind, payloads)
        return data

    def written(self) -> None:
        if self.plain and (link := self.link) is not None and not self.hang_up:
            before = link.outbox.confirmed
            link.outbox.confirm_given()
            self._review(link, before)

    def start_flow(self, link: Link, theirs: Resume, start: Start, confirmed_before: int) -> None:
        self.flow = Flow(link.outbox, link.intake, credit=theirs.credit, now=trio.current_time())
        self.send(start.encode())
        self._review(link, confirmed_before)

    def _review(self, link: Link, confirmed_before: int) -> None:
        if self.station.dispatcher.review(link, confirmed_before):
            self.send(link.outbox.start(fresh=False).encode() if self.flow else b"")
            self.station.rejoined(link)

    # Reading

    def receive(self, data: bytes) -> None:
        """Raises ProtocolError."""
        self.brought_loose = False
        if self.ending:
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
            refuse = frames.frame(frames.REFUSE, str(refusal).encode())
            self.part(refuse, Reason.REFUSED, str(refusal))

    def _on_frames(self, kind: int, payloads: list[bytes]) -> None:
        if self.name is None:
            if kind != frames.JOIN:
                raise ProtocolError(f"it sent {_type_name(kind)} before JOIN")
            self.name = to_name(frames.clip_name(payloads[0]))
            if problem := name_problem(self.name, self._certified):
                raise ProtocolError(problem)
        elif self.parting and self.parting[0] is Reason.REFUSED:
            return
        elif self.plain or self.greeting or not self._is_greeting(kind, payloads[0]):
            self._on_later_frames(kind, payloads)

    def _on_later_frames(self, kind: int, payloads: list[bytes]) -> None:
        if kind == frames.MSG:
            self._on_loose(records.of_messages(payloads))
        elif kind == frames.DELIVER and self.station.dials:
            for payload in payloads:
                speaker, nul, text = payload.partition(b"\0")
                if nul:
                    self._on_loose(records.of_messages([text], frames.clip_name(speaker)))
        elif self.greeting and kind != frames.PING:
            self._on_extension(self.greeting, kind, payloads)

    def _is_greeting(self, kind: int, payload: bytes) -> bool:
        """Decide by the frame after JOIN what kind of peer this is."""
        station = self.station
        greeting = Greeting.parse(payload) if kind == frames.GREETING else None
        if greeting is None:
            station.link_plain(self)
            self.plain = True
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

    def _on_extension(self, greeting: Greeting, kind: int, payloads: list[bytes]) -> None:
        link, flow = self.link, self.flow
        if link is None or flow is None:
            if kind == frames.RESUME and not self.parting and not (link and link.gone):
                self.station.link_resuming(self, greeting.id, Resume.parse(payloads[0]))
            elif kind == frames.REFUSE:
                self.end(Reason.REFUSED, f"it refused us: {to_name(payloads[0][:200])}")
        elif kind == frames.CONFIRM:
            before = link.outbox.confirmed
            for payload in payloads:
                if flow.confirm(payload, now := trio.current_time()):
                    link.progress_at = self.station.dispatcher.progress_at = now
            self._review(link, before)
            if flow.has_news:
                self.wakeup.set()
        elif kind == frames.BYE:
            self.station.heard_bye(self, link)
        elif self.parting:
            pass
        elif kind == frames.DATA:
            for record in flow.data(payloads):
                self.station.received(link, record, loose=False)
        elif kind == frames.START:
            for payload in payloads:
                if missed := flow.start(payload):
                    self.station.inbox.post(Gap(link.peer, missed))
            self.wakeup.set()

    def _log(self, direction: str, kind: int, payloads: list[bytes]) -> None:
        size = sum(map(len, payloads))
        _trace.debug(
            "%s %s %s x%d, %d bytes", self.address, direction, _type_name(kind), len(payloads), size
        )


def _type_name(kind: int) -> str:
    return frames.TYPE_NAMES.get(kind, f"type {kind:02X}")
