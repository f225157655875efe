"""Telling peers what we hold for them, so that whoever runs them can see a backlog from there.

A link that keeps up says so once, at its start. One that does not says more with each heartbeat.
"""

from typing import Final

from ..wire.control import Feature, Holding
from .agenda import Agenda
from .flow import Flow
from .link import Link
from .outgoing import Outgoing
from .session import Session
from .switchboard import Switchboard

_WORTH_TELLING: Final = 1.0  # a younger backlog is only what is on its way
_SOON: Final = 0.2


class Reports:
    def __init__(self, outgoing: Outgoing, switchboard: Switchboard, agenda: Agenda) -> None:
        self._outgoing = outgoing
        self._switchboard = switchboard
        self._agenda = agenda
        self.due: dict[Session, None] = {}
        self._due_at = 0.0

    def tell(self, session: Session, now: float) -> None:
        link, flow = session.link, session.flow
        if link is None or not isinstance(flow, Flow) or Feature.REPORTS not in link.features:
            return
        count, since = self._outgoing.holding(link, now)
        if count and since is None and flow.told_holding is None and session not in self.due:
            return self._tell_soon(session, now)  # a spool has yet to read its oldest
        age = 0.0 if since is None else max(now - since, 0.0)
        if session.is_open and (flow.told_holding != 0 or age >= _WORTH_TELLING):
            flow.note_told(count)
            self._switchboard.send(session, Holding(count, round(age * 1000)).encode())

    def note_progress(self, session: Session, flow: Flow, link: Link, now: float) -> None:
        """The end of a backlog does not wait for a heartbeat, which may be minutes away."""
        if flow.told_holding and not link.may_hold:
            self._tell_soon(session, now)

    def _tell_soon(self, session: Session, now: float) -> None:
        if not self.due:
            self._due_at = now + _SOON
        self.due[session] = None

    def advance(self, now: float) -> None:
        if now < self._due_at:
            return self._agenda.wake_at(self._due_at)
        for session in self.due:
            self.tell(session, now)
        self.due = {}
