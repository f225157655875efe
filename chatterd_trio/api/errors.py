"""The exceptions of the API."""

import trio

from ..core.losses import Unconfirmed
from ..core.peer import Peer


class UnprotectedError(ValueError):
    """An address that is not loopback was given with neither `tls` nor `plaintext=True`."""


class StreamError(trio.BrokenResourceError):
    """A stream was refused or reset, or its peer is gone. The text says which."""


class UnconfirmedError(Exception):
    """The endpoint closed, or their peer left, before these messages were confirmed.

    `by_peer` has them in the order in which they were sent, with a listener's broadcasts under
    None. `omitted` counts further ones, which were too many to keep, and `spooled` those that a
    state directory still has. With no messages at all, it is the end of input that was not
    confirmed.
    """

    def __init__(
        self, by_peer: dict[Peer | None, list[bytes]], omitted: int = 0, spooled: int = 0
    ) -> None:
        super().__init__()
        self.by_peer = by_peer
        self.omitted = omitted
        self.spooled = spooled

    @property
    def messages(self) -> list[bytes]:
        """All of them."""
        return [message for messages in self.by_peer.values() for message in messages]

    def __str__(self) -> str:
        if not (count := sum(map(len, self.by_peer.values())) + self.omitted + self.spooled):
            return "the endpoint closed before the end of its input was confirmed"
        return (
            f"{count} of the messages sent were not confirmed: the peer was away, or"
            " has not gone past them (by asking for the next event, or with confirm())"
        )

    def __repr__(self) -> str:
        return f"UnconfirmedError({str(self)!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.by_peer, self.omitted, self.spooled)


def unconfirmed_error(lost: Unconfirmed) -> UnconfirmedError:
    by_peer = {
        peer: [message for record in records for message in record.messages()]
        for peer, records in lost.by_peer.items()
    }
    return UnconfirmedError(by_peer, lost.omitted, lost.spooled)
