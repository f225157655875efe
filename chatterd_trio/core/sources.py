"""The receiving ends of channels that carry lines: each is one followed file of a peer."""

from typing import Final

from ..wire import records
from ..wire.lines import LineBuffer
from .agenda import Agenda
from .channels.channel import Channel
from .channels.commons import Commons
from .incoming import Incoming
from .inlet import Inlet
from .link import Link
from .role import Role

MAX_SOURCES: Final = 128  # that a sender has open on a link
_MAX_HELD: Final = 4 * MAX_SOURCES  # with those that it has closed, and that the user still has
_RECORD_BYTES: Final = 1 << 20


class _Source:
    def __init__(self, link: Link, channel: Channel) -> None:
        self.link = link
        self.inlet = Inlet(channel)
        self._lines = LineBuffer(records.MAX_BODY)
        self._origin, self._number = channel.opening.origin, channel.opening.number

    def feed(self, data: bytes) -> records.Record | None:
        run = self._lines.feed(data)
        self.inlet.hold(self._lines.held_bytes)
        if not run:
            return None
        record = records.of_lines(run).tag(self._origin, self._number)
        self._number += record.count
        return record


class Sources:
    def __init__(
        self, role: Role, incoming: Incoming, commons: Commons[Channel], agenda: Agenda
    ) -> None:
        self._role = role
        self._incoming = incoming
        self._commons = commons
        self._agenda = agenda
        self._sources: dict[Channel, _Source] = {}
        self._counts: dict[Link, int] = {}

    def open(self, link: Link, channel: Channel) -> None:
        if (count := self._counts.get(link, 0)) >= _MAX_HELD:
            return link.trunk.reset(channel, "too many files are open")
        self._counts[link] = count + 1
        self._sources[channel] = _Source(link, channel)

    def attend(self, channel: Channel, now: float) -> None:
        """Something has happened to it."""
        if (source := self._sources.get(channel)) is None:
            return
        link, inlet, receiving = source.link, source.inlet, channel.receiving
        while receiving.has_bytes and not channel.failure:
            data = receiving.take(_RECORD_BYTES)
            if record := source.feed(data):
                self._commons.end_overdraft(channel)
                name = link.peer.name
                for delivery in self._incoming.admit(link, inlet, name, record, is_credited=True):
                    self._role.deliver(delivery)
            elif inlet.unfinished > records.MAX_MESSAGE:
                link.trunk.reset(channel, "a line is over 16 MiB")
            else:
                link.trunk.gather(channel, len(data), now)
        if receiving.has_end or channel.is_unread:
            link.trunk.reset(channel, "lines have no end")
        if channel.failure or channel.is_over:
            self._close(channel, source)
        else:
            link.trunk.grant_to_finish(channel, inlet.unfinished, is_idle=not inlet.outstanding)
        if link.trunk.has_output:
            self._agenda.write(link)

    def confirm(self, now: float) -> None:
        """Tell the senders what the user has dealt with."""
        for link, inlet, count, freed in self._incoming.take_freed():
            channel = inlet.channel
            assert channel is not None
            channel.count_lines(count)
            link.trunk.deal(channel, freed, now, unfinished=inlet.unfinished)
            link.trunk.tell(channel)
            self._commons.stir(channel)

    def _close(self, channel: Channel, source: _Source) -> None:
        link, inlet = source.link, source.inlet
        link.trunk.discard(channel, inlet.unfinished)
        inlet.hold(0)
        if not inlet.outstanding:
            del self._sources[channel]
            self._counts[link] -= 1
            if not self._counts[link]:
                del self._counts[link]
