"""Who takes over from whom: a new process under an absent peer's name is that peer's heir.

An heir gets a copy of all that its elder was owed. The elder keeps its own, in case it returns.

A process that dies silently, as in a power cut, still looks linked when its heir arrives. So a
newcomer also inherits if its elder is lost without having been heard since. If the elder is owed
anything, the newcomer waits to see, for at most one timeout, so that it gets all in order. A
metered elder loses its long timeout then, or each reboot would cost its heir minutes.

A peer with a state directory says whose heir it is, and so takes over from no other of its name.
"""

import math
from typing import Final, NamedTuple

from .agenda import Agenda
from .link import Link, LinkPhase
from .members import Members

_MARGIN: Final = 0.3  # for an elder's last bytes, which may still be on their way


class _Arrival(NamedTuple):
    link: Link
    at: float


class Succession:
    def __init__(self, members: Members, agenda: Agenda, timeout: float) -> None:
        self._agenda = agenda
        self._patience = timeout + _MARGIN
        self._members = members
        self._absent: dict[str, dict[Link, None]] = {}  # by name, the latest last
        self._latest: dict[str, _Arrival] = {}
        self._kin: dict[tuple[str, bytes], _Arrival] = {}  # the latest of each name and lineage
        self._waiting: dict[Link, _Arrival] = {}  # newcomers, by the elder that they wait to see
        self._doubted: set[Link] = set()  # of those elders
        self.due_at = math.inf

    def arrive(self, link: Link, now: float) -> Link | None:
        """A new link has shown who it is. Returns the elder that it has taken over from."""
        name = link.peer.name
        rival, self._latest[name] = self._latest.get(name), _Arrival(link, now)
        absent = self._absent.get(name, {})
        elder = next(reversed(absent), None)
        if (kin := self._kin.get(_family(link))) and not kin.link.heir:
            rival, elder = kin, kin.link if kin.link in absent else None
        self._kin[_family(link)] = _Arrival(link, now)
        if elder:
            self._hand_over(elder, link)
        elif rival is not None and _may_leave_something(rival.link):
            self._members.hold(link, is_held=True)
            self._waiting[rival.link] = _Arrival(link, now)
            self.due_at = min(self.due_at, now + self._patience)
        return elder

    def leave(self, link: Link, heard_at: float) -> Link | None:
        """A link is absent now, or has said goodbye. Returns its heir, if that is here already."""
        was_waited_for = self._stop_waiting(link)
        latest = self._kin.get(_family(link))
        if latest is None or latest.link is link:
            latest = self._latest.get(link.peer.name)
        if (
            latest is not None
            and latest.link is not link
            and (was_waited_for or heard_at <= latest.at + _MARGIN)
            and not (latest.link.feed.dropped_for or latest.link.heir)
        ):
            self._hand_over(link, latest.link)
            return latest.link
        self._absent.setdefault(link.peer.name, {})[link] = None
        return None

    def restore(self, link: Link) -> None:
        self._kin[_family(link)] = _Arrival(link, -math.inf)
        self._absent.setdefault(link.peer.name, {})[link] = None

    def relative(self, link: Link) -> Link | None:
        """The last link of a newcomer's name and lineage."""
        kin = self._kin.get(_family(link))
        return kin.link if kin else None

    def come_back(self, link: Link) -> None:
        self._stop_waiting(link)
        if absent := self._absent.get(link.peer.name):
            absent.pop(link, None)
            if not absent:
                del self._absent[link.peer.name]

    def forget(self, link: Link) -> None:
        self.come_back(link)
        if (latest := self._latest.get(link.peer.name)) and latest.link is link:
            del self._latest[link.peer.name]
        if self.relative(link) is link:
            del self._kin[_family(link)]

    def advance(self, now: float) -> None:
        """Let newcomers go whose elders have shown that they are alive."""
        if self.due_at == math.inf:
            return
        self.due_at = math.inf
        for elder, (_, since) in list(self._waiting.items()):
            if elder.progress_at > since:
                self._stop_waiting(elder)
            elif now < since + self._patience:
                self.due_at = min(self.due_at, since + self._patience)
            elif elder not in self._doubted:
                self._doubted.add(elder)
                self._agenda.doubt(elder, since + _MARGIN)
                self.due_at = now
            else:
                self._stop_waiting(elder)

    def _stop_waiting(self, elder: Link) -> bool:
        self._doubted.discard(elder)
        if newcomer := self._waiting.pop(elder, None):
            self._members.hold(newcomer.link, is_held=False)
        return newcomer is not None

    def _hand_over(self, elder: Link, heir: Link) -> None:
        self.come_back(elder)
        heir.lane.follow(elder.lane)
        heir.vitals.succeed(elder.vitals)
        self._members.bequeath(elder, heir)


def _family(link: Link) -> tuple[str, bytes]:
    return link.peer.name, link.lineage.id if link.lineage else b""


def _may_leave_something(link: Link) -> bool:
    is_owed = link.feed.unconfirmed or link.feed.dropped_for or link.owed_alone
    return link.phase is LinkPhase.LINKED and bool(is_owed or link.trunk.has_unconfirmed_lines)
