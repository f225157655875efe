"""One channel's messages on their way to the user, whose confirmations go back in its order."""

from .channels.channel import Channel


class Inlet:
    """Without a channel, it is that of a link's messages."""

    __slots__ = ("channel", "outstanding", "unfinished")

    def __init__(self, channel: Channel | None = None) -> None:
        self.channel = channel
        self.outstanding = 0  # messages that are with the user, or on their way there
        self.unfinished = 0  # bytes of a line whose end has not come

    def count(self, messages: int) -> None:
        self.outstanding += messages

    def hold(self, unfinished: int) -> None:
        self.unfinished = unfinished
