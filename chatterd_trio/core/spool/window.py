"""A link's feed as a window on a route: it holds only what is on its way to the peer."""

from collections.abc import Callable

from ...wire import records
from ...wire.records import Record
from ..link import Link, LinkPhase
from ..members import Members
from .changes import Row
from .route import Route
from .shelf import Shelf
from .stored_log import Cursor


class Window:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.route = Route()
        self.missed = 0  # messages that are gone, of which the peer has yet to be told
        self._confirmed = link.feed.confirmed_total + link.feed.unconfirmed
        self._jumps = link.feed.jumps_after_drops
        self._has_end = False
        self._last_named = b""  # the origin of the last SOURCE

    def miss(self, count: int) -> None:
        self.missed += count

    def confirm(self) -> dict[Cursor, None]:
        """Follow what the peer has confirmed. Returns the cursors that have moved."""
        feed, route = self._link.feed, self.route
        before, self._confirmed = self._confirmed, max(feed.confirmed_total, self._confirmed)
        # What was flying may be of a log that has since gone to an heir, or been taken back.
        moved = {
            each: None for each in route.confirm(self._confirmed - before) if each in route.cursors
        }
        if feed.jumps_after_drops != self._jumps:
            self._jumps, self._has_end, self._last_named = feed.jumps_after_drops, False, b""
            self._confirmed = feed.confirmed_total
            route.rewind()
        return moved

    def is_ready(self, members: Members) -> bool:
        link = self._link
        is_linked = link.phase is LinkPhase.LINKED and link in members.connected
        return is_linked and not (link.feed.dropped_for or link.feed.is_held)

    def fill(
        self, members: Members, shelf: Shelf, is_own: Callable[[Row], bool], now: float
    ) -> None:
        """Needs `is_ready`. What the peer has said itself is passed over."""
        link, route = self._link, self.route
        if self.missed or route.has_fallen:
            if route.is_flying:
                return
            members.announce_gap(link, self.missed + route.skip_what_is_gone())
            self.missed = 0
        while (space := members.window_space(link)) > 0 and (cursor := route.peek(shelf, space)):
            if cursor.is_at_hole:
                route.confirm(0)
                if route.is_flying:
                    return
                members.announce_gap(link, cursor.leap())
            elif row := route.take(cursor, is_own):
                if row.source and row.record.origin != self._last_named:
                    self._last_named = row.record.origin
                    members.tell(link, records.naming(self._last_named, row.source), now)
                members.show(link, row.record, now)

    def end_if_drained(self, members: Members, now: float) -> None:
        if not (self._has_end or self.missed or self.route.has_rows):
            self._has_end = True
            members.tell(self._link, Record(records.END), now)
