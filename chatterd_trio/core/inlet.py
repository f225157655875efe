"""One channel's messages on their way to the user, whose confirmations go back in its order."""

from .channels.channel import Channel


class Inlet:
    """Without a channel, it is that of a link's messages."""

    __slots__ = ("_named", "channel", "outstanding", "unfinished")

    def __init__(self, channel: Channel | None = None) -> None:
        self.channel = channel
        self._named = b"", ""  # by a room, for a member's followed file
        self.outstanding = 0  # messages that are with the user, or on their way there
        self.unfinished = 0  # bytes of a line whose end has not come

    def name_source(self, origin: bytes, source: str) -> None:
        self._named = origin, source

    def source_of(self, origin: bytes) -> str | None:
        if self.channel is not None:
            return self.channel.opening.name
        return self._named[1] if self._named[0] == origin else None

    def count(self, messages: int) -> None:
        self.outstanding += messages

    def hold(self, unfinished: int) -> None:
        self.unfinished = unfinished
