"""Which part of the core each kind of channel belongs to."""

from collections.abc import Callable

from ..wire.channels import ChannelKind
from .channels.channel import Channel
from .channels.commons import Commons
from .link import Link
from .requests.answering import Answering
from .requests.calling import Calling
from .sources import Sources
from .streams import Streams

Attend = Callable[[Channel, float], None]


def _leave_alone(channel: Channel, now: float) -> None:
    pass


class Carriers:
    def __init__(
        self,
        commons: Commons[Channel],
        streams: Streams,
        sources: Sources,
        calling: Calling,
        answering: Answering,
        attend_our_lines: Attend | None,
    ) -> None:
        self._commons = commons
        self._openers: dict[ChannelKind, Callable[[Link, Channel], None]] = {
            ChannelKind.STREAM: streams.arrive,
            ChannelKind.LINES: sources.open,
            ChannelKind.REQUESTS: answering.open,
            ChannelKind.CANCEL: answering.cancel,
        }
        self._attenders: dict[
            ChannelKind, tuple[Attend, Attend]
        ] = {  # the peer's channels, and ours
            ChannelKind.STREAM: (streams.attend, streams.attend),
            ChannelKind.LINES: (sources.attend, attend_our_lines or _leave_alone),
            ChannelKind.REQUESTS: (answering.attend, calling.attend),
            ChannelKind.CANCEL: (_leave_alone, _leave_alone),
        }

    def open(self, link: Link, channel: Channel) -> None:
        """The peer has opened it."""
        self._openers[channel.opening.kind](link, channel)

    def attend(self, now: float) -> None:
        """To every channel that something has happened to."""
        for channel in self._commons.take_stirred():
            self._attenders[channel.opening.kind][channel.number > 0](channel, now)
