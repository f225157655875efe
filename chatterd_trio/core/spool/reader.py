"""All that one peer is owed from the store. Its link's feed and channels are windows on that."""

import math
from collections.abc import Iterator
from typing import Final

from ...wire.control import Feature
from ..link import Link
from ..members import Members
from ..numbering import new_origin
from .changes import Row
from .lines import Lines
from .route import Route
from .shelf import Shelf
from .stored_log import Cursor, Kind, Place, StoredLog
from .window import Window

MESSAGES: Final = ""  # as a source


class Reader:
    def __init__(self, number: int, link: Link, voice: int = 0) -> None:
        self.id = number
        self.voice = voice or number  # its heirs keep its voice, and do not hear it in a room
        self._bequeathed = 0, 0  # a voice that its heir has, and its last row in that
        self.link = link
        self.window = Window(link)
        self.routes = {MESSAGES: self.window.route}
        self.lines = Lines(link, self.routes)
        self.own_log: StoredLog | None = None  # which takes what is sent to it alone
        self.holds = True  # its cursors keep the shared logs from being trimmed
        self.idle_at = -math.inf
        self.heir: Link | None = None
        self.has_begun = False

    def cursors(self) -> Iterator[Cursor]:
        return (cursor for route in self.routes.values() for cursor in route.cursors)

    def cursor_in(self, log: StoredLog) -> Cursor | None:
        route = self.routes.get(log.source)
        return next((each for each in route.cursors if each.log is log), None) if route else None

    @property
    def unconfirmed(self) -> int:
        return sum(cursor.log.since(cursor.confirmed)[0] for cursor in self.cursors())

    @property
    def takes_lines(self) -> bool:
        link = self.link
        return (link.id is None and not link.peer.plain) or Feature.CHANNELS in link.features

    # Its cursors

    def add(self, cursor: Cursor) -> None:
        log = cursor.log
        self.routes.setdefault(log.source, Route()).cursors.append(cursor)
        if log.kind is Kind.PRIVATE:
            self.own_log = log
        if self.holds or log.kind is Kind.PRIVATE:
            log.holders.watch(cursor)
        if log.source and cursor.has_rows:
            self.lines.wake(log.source)

    def remove(self, cursor: Cursor) -> None:
        log = cursor.log
        log.holders.unwatch(cursor)
        self.routes[log.source].cursors.remove(cursor)
        if log is self.own_log:
            self.own_log = None
        if log.source:
            self.lines.forget(log.source)
            del self.routes[log.source]

    def hold(self, holds: bool) -> None:
        self.holds = holds
        for cursor in self.cursors():
            if cursor.log.kind is not Kind.PRIVATE:
                (cursor.log.holders.watch if holds else cursor.log.holders.unwatch)(cursor)

    def go_back(self, cursor: Cursor, place: Place) -> None:
        """Needs that it has not begun."""
        cursor.move_to(place)
        cursor.log.holders.watch(cursor)
        if cursor.log.source:
            self.lines.wake(cursor.log.source)

    def succeed(self, elder: "Reader") -> None:
        self.window.miss(elder.window.missed)
        self.voice = elder.voice

    def follow_heir(self, last_order: int) -> None:
        """One that returns after all needs a new voice, or the two would not hear each other."""
        link = self.link
        self.heir = link.heir
        if self.heir is not None:
            self._bequeathed = self.voice, last_order
        else:
            self.voice = -int.from_bytes(new_origin(link.secret + link.attempt.to_bytes(8))[:7])

    def _is_own(self, row: Row) -> bool:
        voice, until = self._bequeathed
        return row.said_by == self.voice or (row.said_by == voice and row.order <= until)

    def count_private(self) -> None:
        cursors = self.routes[MESSAGES].cursors
        private = (each for each in cursors if each.log.kind is Kind.PRIVATE)
        self.link.count_owed_alone(sum(each.log.since(each.confirmed)[0] for each in private))

    # Its windows

    def confirm(self) -> dict[Cursor, None]:
        """Follow what the peer has confirmed. Returns the cursors that have moved."""
        return self.window.confirm() | self.lines.confirm()

    @property
    def is_flying(self) -> bool:
        return self.routes[MESSAGES].is_flying or self.lines.is_flying

    def note_if_idle(self, now: float) -> None:
        """A peer that has nothing to confirm is not stalling."""
        if not self.is_flying:
            self.idle_at = now

    def pump(self, members: Members, shelf: Shelf, now: float) -> None:
        """Fill the window for messages. Needs that it is ready."""
        self.has_begun = True
        self.window.fill(members, shelf, self._is_own, now)

    def end_if_drained(self, members: Members, now: float) -> None:
        """The end of input goes behind all else, so only when files' lines are confirmed."""
        if self.lines.is_drained:
            self.window.end_if_drained(members, now)
