"""A connector's one link, and the redial task that brings it back."""

import math
from collections.abc import Iterable
from typing import Final

import trio

from ..timing import Backoff
from ..transport.address import to_name
from ..wire import records
from ..wire.control import NO_SECRET, Resume, Start
from ..wire.records import Record
from .connection import run_connection
from .events import (
    Change,
    Connecting,
    DialFailed,
    GaveUp,
    Presence,
    Reason,
    Reconnecting,
    Resending,
)
from .session import Session
from .settings import Settings
from .state import Link, Peer
from .station import Station

_CHANGES: Final = dict(enumerate(Change, records.PRESENT))


def why_no_join(settings: Settings, *, hung_up: bool, has_linked: bool = False) -> str:
    what = f"it {'hung up' if hung_up else 'went silent'} before joining"
    hint = "accept our certificate and name" if settings.tls else "want TLS, with a key"
    return what if has_linked else f"{what} (does it {hint}?)"


class Dialer(Station):
    dials = True

    def __init__(
        self, settings: Settings, peer_name: str, delays: Backoff, fast_redial: bool, give_up: float
    ) -> None:
        super().__init__(settings)
        self._peer_name = peer_name
        self._delays = delays
        self._fast_redial = fast_redial
        self._give_up = give_up
        self._patience = trio.CancelScope(deadline=trio.current_time() + give_up)
        self._link = Link(peer_name, self.pool)
        self._ended_input = self._has_linked = False
        self._awaits_end = False  # a listener knows this link, and has not said goodbye
        self._leave_taking = trio.CancelScope()
        self.backoff_wait = trio.CancelScope()
        self.dispatcher.admit(self._link)
        self.inbox.post(Connecting(peer_name, str(settings.address)))

    async def run(self) -> None:
        """The redial task."""
        with self._patience:
            while True:
                await self._attempt()
                if self.parted:
                    return
                delay = self._delays.next_ms() / 1000
                self.inbox.post(Reconnecting(delay))
                self.reconnects += 1
                self.next_dial_at = trio.current_time() + delay
                with trio.move_on_at(self.next_dial_at) as self.backoff_wait:
                    await trio.sleep_forever()
                self.next_dial_at = None
        if not self.parted:
            self.inbox.post(GaveUp(self._give_up))
            self.close()

    async def _attempt(self) -> None:
        settings, link = self.settings, self._link
        try:
            async with settings.dial(self._peer_name) as (stream, certified, join_by):
                session = Session(self, settings.address, certified)
                link.attempt += 1
                session.send(link.open().encode())
                await run_connection(stream, session, join_by=join_by, own_heartbeat=True)
        except ConnectionError as error:
            self.inbox.post(DialFailed(str(error)))

    def links(self) -> Iterable[Link]:
        return (self._link,)

    def target(self, peer: Peer | None) -> Link:
        return self._link

    def link_unknown(self, session: Session, *, wait_if_full: bool, resumed: bool = False) -> Link:
        link = self._link
        if session.link is None:
            assert session.name is not None
            if session.name != link.peer.name:
                link.peer = Peer(session.name, link)
            self._has_linked = True
            self._delays.reset()
            self._patience.deadline = math.inf
            self.attach(session, link, resumed=resumed)
        return link

    def link_plain(self, session: Session) -> Link:
        link = self.link_unknown(session, wait_if_full=False)
        self._meet_stranger(NO_SECRET)
        link.plain, self._awaits_end = True, False
        link.outbox.rewind()
        return link

    def link_resuming(self, session: Session, peer_id: bytes, theirs: Resume) -> tuple[Link, Start]:
        link, outbox = self._link, self._link.outbox
        known = theirs.secret == link.peer_secret
        self.link_unknown(session, wait_if_full=False, resumed=known)
        link.plain, self._awaits_end = False, True
        if not known:
            self._meet_stranger(theirs.secret)
        if known and theirs.echo == link.secret and outbox.is_possible(theirs):
            return link, outbox.resume(theirs)
        return link, outbox.rewind()

    def _meet_stranger(self, secret: bytes) -> None:
        """Whoever answered knows nothing of what went before."""
        link = self._link
        link.peer_secret, link.intake.started = secret, False
        if repeats := link.outbox.in_doubt:
            self.inbox.post(Resending(link.peer, repeats))

    def waits_out_hang_up(self, session: Session) -> bool:
        return not self._fast_redial

    def ended(self, session: Session, reason: Reason, detail: str) -> None:
        super().ended(session, reason, detail)
        if session.link is not None:
            self._patience.deadline = trio.current_time() + self._give_up
            return
        self._link.intake.close()
        if reason in (Reason.TIMED_OUT, Reason.HUNG_UP):
            detail = why_no_join(
                self.settings, hung_up=bool(session.hang_up), has_linked=self._has_linked
            )
        if reason is not Reason.CLOSED:
            self.inbox.post(DialFailed(detail, timed_out=reason is Reason.TIMED_OUT))

    def on_notice(self, link: Link, record: Record) -> None:
        if change := _CHANGES.get(record.kind):
            names = record.messages() if change is Change.PRESENT else [record.speaker]
            self.inbox.post(Presence(change, tuple(map(to_name, names))))

    def slept(self, seconds: float) -> None:
        super().slept(seconds)
        self.backoff_wait.cancel()

    async def finish(self) -> None:
        link, dispatcher = self._link, self.dispatcher
        if not self._ended_input:
            self._ended_input, self.accepts_messages = True, False
            dispatcher.seal()
            dispatcher.queue((link,), Record(records.END))
        while link.outbox.cost and not self.closed.is_set():
            await dispatcher.changed.park()
        if link.plain and not self.closed.is_set():
            await self.part(math.inf)

    async def take_leave(self) -> None:
        session = self._link.session
        if self._awaits_end or (
            session and session.exchange and self._link.plain and not session.hang_up
        ):
            with self._leave_taking:
                await self.finish()

    def heard_bye(self, session: Session, link: Link) -> None:
        if self._awaits_end and self._ended_input:
            self._leave_taking.cancel()
        self._awaits_end = False

    async def part(self, budget: float | None = None) -> None:
        if not self.sessions:
            self._patience.cancel()
        await super().part(budget)
