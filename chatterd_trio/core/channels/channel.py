"""One channel: a direction each way.

A direction is over when its sender has ended it and its receiver has dealt with all of it. When
both sides know that both are, the channel is forgotten. A reset ends both at once, but what had
arrived can be read.
"""

from ...wire.channels import ENDED, HAS_ALL, OVER, STOPPED, ChannelKind, Opening, Status
from ...wire.frames import ProtocolError
from .receiving import Receiving
from .sending import Sending


class Channel:
    __slots__ = (
        "failure",
        "is_delivered",
        "is_over_there",
        "is_unread",
        "lines",
        "may_pack",
        "number",
        "opening",
        "receiving",
        "sending",
        "sent_lines",
        "their_lines",
    )

    def __init__(self, number: int, opening: Opening, max_kept: int) -> None:
        self.number = number
        self.opening = opening
        # A stream may mix secrets with a stranger's bytes, which its packed size would give away.
        self.may_pack = opening.kind is not ChannelKind.STREAM
        self.sending, self.receiving = Sending(max_kept), Receiving()
        self.lines = self.their_lines = 0  # dealt with here, and there
        self.sent_lines = 0
        self.is_delivered = False  # our direction is over
        self.is_over_there = False
        self.is_unread = False  # the peer reads no more of it
        self.failure: str | None = None

    @property
    def is_over(self) -> bool:
        return self.is_delivered and self.receiving.has_all

    def status(self, *, may_end: bool = True) -> Status:
        sending, receiving = self.sending, self.receiving
        flags = ENDED * (may_end and sending.has_sent_all) | HAS_ALL * receiving.has_all
        flags |= STOPPED * receiving.is_stopped | OVER * self.is_over
        returned = sending.returned * may_end
        return Status(receiving.received, receiving.granted, returned, self.lines, flags)

    def hear(self, status: Status, *, is_first: bool) -> None:
        """`is_first` is on a new connection."""
        sending = self.sending
        (sending.resume if is_first else sending.hear)(status.received, status.granted)
        self.receiving.hear(status.returned, has_end=bool(status.flags & ENDED))
        self.is_over_there |= bool(status.flags & OVER)
        if status.lines > self.sent_lines:
            raise ProtocolError("it confirmed lines that were not sent")
        self.their_lines = max(status.lines, self.their_lines)
        if status.flags & STOPPED:
            self.is_unread = True
            sending.cut_short()
        self.is_delivered |= bool(status.flags & HAS_ALL) and sending.has_sent_all

    def allow_packing(self) -> None:
        self.may_pack = True

    def count_lines(self, count: int) -> None:
        self.lines += count

    def count_sent_lines(self, count: int) -> None:
        self.sent_lines += count

    def fail(self, why: str) -> None:
        if not self.is_over:
            self.failure = self.failure or why
