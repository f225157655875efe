"""Channels that carry a stream of bytes both ways, between a caller and a service with a name."""

from typing import Final

from ..wire.channels import ChannelKind, Opening
from .agenda import Agenda
from .channels.channel import Channel
from .channels.commons import Commons
from .link import Link

MAX_STREAMS: Final = 8192
TOO_MANY: Final = f"the limit on streams, {MAX_STREAMS}, is reached"


class Streams:
    def __init__(self, commons: Commons[Channel], agenda: Agenda) -> None:
        self._commons = commons
        self._agenda = agenda
        self._offered: set[str] = set()
        # For the runtime: streams that something has happened to, with the link of a new one.
        self.news: dict[Channel, Link | None] = {}
        self.opened = self.bytes_sent = self.bytes_received = 0

    def offer(self, name: str) -> None:
        self._offered.add(name)

    def withdraw(self, name: str) -> None:
        self._offered.remove(name)

    def arrive(self, link: Link, channel: Channel) -> None:
        if channel.opening.name not in self._offered:
            self.reset(link, channel, "nothing is offered under that name")
        elif self._commons.streams > MAX_STREAMS:
            self.reset(link, channel, TOO_MANY)
        else:
            self.opened += 1
            self.news[channel] = link

    def attend(self, channel: Channel, now: float) -> None:
        self.news.setdefault(channel, None)

    def take_news(self) -> dict[Channel, Link | None]:
        news, self.news = self.news, {}
        return news

    def open(self, link: Link, name: str) -> Channel | None:
        """None at the limit."""
        if self._commons.streams >= MAX_STREAMS:
            return None
        self.opened += 1
        self._agenda.write(link)
        return link.trunk.open(Opening(ChannelKind.STREAM, name))

    def write(self, link: Link, channel: Channel, data: bytes | memoryview) -> None:
        self.bytes_sent += len(data)
        link.trunk.write(channel, data)
        self._agenda.write(link)

    def read(self, link: Link, channel: Channel, most: int, now: float) -> bytes:
        data = channel.receiving.take(most)
        self.bytes_received += len(data)
        link.trunk.deal(channel, len(data), now)
        if link.trunk.has_output:
            self._agenda.write(link)
        return data

    def end(self, link: Link, channel: Channel) -> None:
        link.trunk.end(channel)
        self._agenda.write(link)

    def close(self, link: Link, channel: Channel) -> None:
        """What was written is still delivered."""
        link.trunk.stop(channel)
        self.end(link, channel)

    def reset(self, link: Link, channel: Channel, why: str) -> None:
        link.trunk.reset(channel, why)
        link.trunk.stop(channel)
        self._agenda.write(link)
