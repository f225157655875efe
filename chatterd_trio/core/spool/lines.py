"""One peer's followed files. Each has a channel while it has lines to send, and a while longer."""

from typing import Final

from ...wire.channels import FIRST_CREDIT, ChannelKind, Opening
from ..channels.channel import Channel
from ..link import Link
from ..sources import MAX_SOURCES
from .route import Route
from .shelf import Shelf
from .stored_log import Cursor

# When there are more busy files than channels, each has so much in its turn.
_TURN: Final = 1 << 20
_LEAST_ROW: Final = _TURN // 16


class _SourceChannel:
    """A route that has its turn."""

    def __init__(self) -> None:
        self.channel: Channel | None = None
        self.carried = self.confirmed = 0

    def open(self, link: Link, opening: Opening) -> Channel:
        self.channel, self.confirmed = link.trunk.open(opening), 0
        return self.channel

    def close(self, link: Link) -> None:
        if self.channel is not None:
            link.trunk.reset(self.channel, "")
            self.channel = None

    def carry(self, link: Link, body: bytes, count: int) -> None:
        assert self.channel is not None
        self.channel.count_sent_lines(count)
        link.trunk.write(self.channel, body)
        self.carried += max(len(body), _LEAST_ROW)

    def take_confirmed(self) -> int:
        before, self.confirmed = self.confirmed, self.channel.their_lines if self.channel else 0
        return self.confirmed - before


class Lines:
    def __init__(self, link: Link, routes: dict[str, Route]) -> None:
        self._link = link
        self._routes = routes
        self._lines: dict[str, _SourceChannel] = {}
        self._due: dict[str, None] = {}  # of those, the ones to look at
        self._idle: dict[str, None] = {}  # and the ones that can make way
        self._queued: dict[str, None] = {}  # waiting for a turn
        self._unread: dict[str, None] = {}  # waiting for the store
        self.repeats = self.missed = 0

    @property
    def is_drained(self) -> bool:
        return len(self._idle) == len(self._lines) and not (self._queued or self._due)

    @property
    def is_flying(self) -> bool:
        return any(self._routes[source].is_flying for source in self._lines)

    def wake(self, source: str) -> None:
        (self._due if source in self._lines else self._queued)[source] = None

    def forget(self, source: str) -> None:
        for each in (self._due, self._idle, self._queued, self._unread):
            each.pop(source, None)
        if line := self._lines.pop(source, None):
            line.close(self._link)

    def take_losses(self) -> tuple[int, int]:
        """Lines that may repeat, and lines that were missed."""
        losses, self.repeats, self.missed = (self.repeats, self.missed), 0, 0
        return losses

    def confirm(self) -> dict[Cursor, None]:
        """Returns the cursors that have moved."""
        moved: dict[Cursor, None] = {}
        for source in self._due:
            line, route = self._lines[source], self._routes[source]
            moved |= route.confirm(line.take_confirmed())
            if line.channel is not None and line.channel.failure:
                self.repeats += route.rewind()
                line.close(self._link)
                line.take_confirmed()
        return moved

    def pump(self, shelf: Shelf) -> list[Channel]:
        """Needs a connection. Returns the channels that it has opened."""
        opened: list[Channel] = []
        self._due, self._unread = self._due | self._unread, {}
        while self._due or self._give_turn():
            del self._due[source := next(iter(self._due))]
            self._idle.pop(source, None)
            self._pump(source, shelf, opened)
        return opened

    def _give_turn(self) -> bool:
        if self._queued and self._idle and len(self._lines) >= MAX_SOURCES:
            self.forget(next(iter(self._idle)))
        if not self._queued or len(self._lines) >= MAX_SOURCES:
            return False
        del self._queued[source := next(iter(self._queued))]
        self._lines[source], self._due[source] = _SourceChannel(), None
        return True

    def _pump(self, source: str, shelf: Shelf, opened: list[Channel]) -> None:
        link, line, route = self._link, self._lines[source], self._routes[source]
        while route.has_rows:
            channel = line.channel
            space = channel.sending.space if channel else FIRST_CREDIT
            is_in_the_way = line.carried >= _TURN and len(self._lines) >= MAX_SOURCES
            must_drain = (is_in_the_way and self._queued) or route.has_fallen
            if space <= 0 or (must_drain and route.is_flying):
                return
            if must_drain:
                self.missed += route.skip_what_is_gone()
                self.forget(source)
                return self.wake(source)
            if (cursor := route.peek(shelf, 4 * space)) is None:
                self._unread[source] = None
                return
            assert cursor.head is not None
            first = cursor.head.record
            opening = Opening(
                ChannelKind.LINES, source, first.origin, first.number + cursor.next.within
            )
            if channel is None or not _goes_on(channel, opening):
                if route.is_flying:
                    return
                line.close(link)
                opened.append(line.open(link, opening))
            row = route.take(cursor)
            assert row is not None
            line.carry(link, row.record.body, row.record.count)
        if not route.is_flying:
            self._idle[source] = None


def _goes_on(channel: Channel, row: Opening) -> bool:
    origin, number = channel.opening.origin, channel.opening.number + channel.sent_lines
    return (row.origin, row.number) == (origin, number)
