"""How a link's messages cross one connection, once the kind of peer is known."""

from typing import TYPE_CHECKING, Final

import trio

from ..core.flow import Flow
from ..wire import frames, records
from ..wire.control import Start
from ..wire.frames import ProtocolError
from .events import Gap, Midstream
from .state import Link

if TYPE_CHECKING:
    from .session import Session

_WRITE_BYTES: Final = 1 << 20
# OpenSSL keeps a buffer as large as the largest write, for as long as the stream exists.
_TLS_WRITE_BYTES: Final = 256 << 10
# A finished write is the only sign that a plain peer is taking anything, so keep those short.
_PLAIN_WRITE_BYTES: Final = 64 << 10


class PlainExchange:
    """With a v3 peer: a message counts as confirmed once it is written."""

    __slots__ = ("_link", "_rest", "_session")
    round_trip = None

    def __init__(self, session: "Session", link: Link) -> None:
        self._session = session
        self._link = link
        self._rest = memoryview(b"")  # of the frames that are being written

    def outgoing(self, control: bytes, *, beat: bool) -> bytes:
        session = self._session
        if not (self._rest or session.parting):
            taken = self._link.outbox.take_whole(_PLAIN_WRITE_BYTES)
            self._rest = memoryview(b"".join(map(records.as_plain_frames, taken)))
            if taken and not self._rest:
                self.written()  # a record such as END has no frames in v3
                session.wakeup.set()  # and messages may wait behind it
            data = control
        else:
            data = b""  # a PING cannot go inside a frame, and any byte serves as well
        if not self._rest:
            return data
        data += self._rest[:_PLAIN_WRITE_BYTES]
        self._rest = self._rest[_PLAIN_WRITE_BYTES:]
        session.wakeup.set()
        return data

    def written(self) -> None:
        link, station = self._link, self._session.station
        if link.outbox.cost:
            station.dispatcher.note_progress(link)
        if not self._rest:
            link.outbox.confirm_given()
            if station.dispatcher.review(link):
                station.rejoined(link)

    def part(self) -> None:
        pass

    def on_frames(self, kind: int, payloads: list[bytes]) -> None:
        pass


class ConfirmedExchange:
    """With a chatterd-trio peer."""

    __slots__ = ("_flow", "_link", "_session")

    def __init__(self, session: "Session", link: Link, *, credit: int) -> None:
        self._session = session
        self._link = link
        self._flow = Flow(link.outbox, link.intake, credit=credit, now=trio.current_time())

    @property
    def round_trip(self) -> float | None:
        return self._flow.round_trip

    def begin(self, start: Start) -> None:
        self._session.send(start.encode())
        self._review()

    def outgoing(self, control: bytes, *, beat: bool) -> bytes:
        if self._session.parting:
            return control
        budget = _TLS_WRITE_BYTES if self._session.station.settings.tls else _WRITE_BYTES
        data = self._flow.outgoing(budget, trio.current_time(), probe=beat)
        if data and self._link.outbox.has_unsent:
            self._session.wakeup.set()
        return control + data

    def written(self) -> None:
        pass

    def part(self) -> None:
        """Queue our last words."""
        session, outbox = self._session, self._link.outbox
        if outbox.dropped:
            session.station.dispatcher.settle_gap(self._link)
            session.send(outbox.start(fresh=False).encode())
        session.send(self._flow.outgoing(0, trio.current_time()) + frames.frame(frames.BYE))

    def on_frames(self, kind: int, payloads: list[bytes]) -> None:
        link, flow, session = self._link, self._flow, self._session
        station = session.station
        if kind == frames.CONFIRM:
            for payload in payloads:
                if flow.confirm(payload, trio.current_time()):
                    station.dispatcher.note_progress(link)
            self._review()
            if flow.has_news:
                session.wakeup.set()
        elif kind == frames.BYE:
            station.heard_bye(session, link)
        elif session.parting:
            pass
        elif kind == frames.DATA:
            for record in flow.data(payloads):
                station.received(link, record, loose=False)
            session.wakeup.is_set = True  # no hurry: the next heartbeat can report the progress
        elif kind == frames.START:
            for payload in payloads:
                start = Start.parse(payload)
                if start.fresh and start.messages and not (station.dials or link.intake.started):
                    station.inbox.post(Midstream(link.peer, start.messages))
                if missed := flow.start(start):
                    if not station.dials:
                        raise ProtocolError("it skipped messages, which only a listener may")
                    station.inbox.post(Gap(link.peer, missed))
            session.wakeup.set()

    def _review(self) -> None:
        session, link = self._session, self._link
        if session.station.dispatcher.review(link):
            session.send(link.outbox.start(fresh=False).encode())
            session.station.rejoined(link)
