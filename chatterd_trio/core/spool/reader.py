"""All that one peer is owed from the store. Its link's feed and channels are windows on that."""

import math
from collections.abc import Iterator
from typing import Final

from ...wire import records
from ...wire.control import Feature
from ..link import Link, LinkPhase
from ..members import Members
from .lines import Lines
from .route import Route
from .shelf import Shelf
from .stored_log import Cursor, Kind, Place, StoredLog

MESSAGES: Final = ""  # as a source


class Reader:
    def __init__(self, number: int, link: Link, voice: int = 0) -> None:
        self.id = number
        self.voice = voice or number  # its heirs keep its voice, and do not hear it in a room
        self.link = link
        self.routes = {MESSAGES: Route()}
        self.lines = Lines(link, self.routes)
        self.own_log: StoredLog | None = None  # which takes what is sent to it alone
        self.holds = True  # its cursors keep the shared logs from being trimmed
        self.idle_at = -math.inf
        self.heir: Link | None = None
        self._confirmed = link.feed.confirmed_total + link.feed.unconfirmed
        self._jumps, self._missed = link.feed.jumps_after_drops, 0
        self._has_end = self.has_begun = False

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
        self._missed, self.voice = self._missed + elder._missed, elder.voice

    def miss(self, count: int) -> None:
        self._missed += count

    def follow_heir(self) -> None:
        self.heir = self.link.heir

    def count_private(self) -> None:
        cursors = self.routes[MESSAGES].cursors
        private = (each for each in cursors if each.log.kind is Kind.PRIVATE)
        self.link.count_owed_alone(sum(each.log.since(each.confirmed)[0] for each in private))

    # Its windows

    def confirm(self) -> dict[Cursor, None]:
        """Follow what the peer has confirmed. Returns the cursors that have moved."""
        feed, route = self.link.feed, self.routes[MESSAGES]
        before, self._confirmed = self._confirmed, max(feed.confirmed_total, self._confirmed)
        # What was flying may be of a log that has since gone to an heir, or been taken back.
        moved = {
            each: None for each in route.confirm(self._confirmed - before) if each in route.cursors
        }
        if feed.jumps_after_drops != self._jumps:
            self._jumps, self._has_end = feed.jumps_after_drops, False
            self._confirmed = feed.confirmed_total
            route.rewind()
        return moved | self.lines.confirm()

    def is_ready(self, members: Members) -> bool:
        link = self.link
        is_linked = link.phase is LinkPhase.LINKED and link in members.connected
        return is_linked and not (link.feed.dropped_for or link.feed.is_held)

    @property
    def is_flying(self) -> bool:
        return self.routes[MESSAGES].is_flying or self.lines.is_flying

    def note_if_idle(self, now: float) -> None:
        """A peer that has nothing to confirm is not stalling."""
        if not self.is_flying:
            self.idle_at = now

    def pump(self, members: Members, shelf: Shelf, now: float) -> None:
        """Fill the window for messages. Needs `is_ready`."""
        link, route = self.link, self.routes[MESSAGES]
        self.has_begun = True
        if self._missed or route.has_fallen:
            if route.is_flying:
                return
            members.announce_gap(link, self._missed + route.skip_what_is_gone())
            self._missed = 0
        while (space := members.window_space(link)) > 0 and (cursor := route.peek(shelf, space)):
            if record := route.take(cursor, self.voice):
                members.show(link, record, now)

    def end_if_drained(self, members: Members, now: float) -> None:
        """The end of input goes behind all else, so only when files' lines are confirmed."""
        is_drained = self.lines.is_drained and not self.routes[MESSAGES].has_rows
        if is_drained and not (self._has_end or self._missed):
            self._has_end = True
            members.tell(self.link, records.Record(records.END), now)
