"""The exceptions of the API."""

from collections.abc import Callable
from typing import TypeVar

import trio

from ..core.desk import Desk
from ..core.events import Gap, GaveUp, Incomplete, Notice, RoomRestarted
from ..core.inbox import Inbox
from ..core.losses import Unconfirmed
from ..core.peer import Peer

E = TypeVar("E", bound=Exception)


class UnprotectedError(ValueError):
    """An address that is not loopback was given with neither `tls` nor `plaintext=True`."""


class StreamError(trio.BrokenResourceError):
    """A stream was refused or reset, or its peer is gone. The text says which."""


class RequestError(Exception):
    """A request got no answer. The text says why, and so does `may_have_run`.

    That is False only if no handler has seen the request, so that it is safe to make again.
    """

    def __init__(self, reason: str, may_have_run: bool = True) -> None:
        super().__init__(reason, may_have_run)
        self.may_have_run = may_have_run

    def __str__(self) -> str:
        return str(self.args[0])


class HandlerError(RequestError):
    """The request's handler raised. The text has that exception's, and the peer goes on serving."""


class GapError(Exception):
    """Messages for us were lost, or may have been. `notice` is the event that says so."""

    def __init__(self, notice: Gap | RoomRestarted | Incomplete) -> None:
        super().__init__(notice)
        self.notice = notice

    def __str__(self) -> str:
        notice, name = self.notice, for_exception(self.notice.peer.name)
        if isinstance(notice, Gap):
            return f"we have missed {notice.count} messages from {name}, which had dropped us"
        if isinstance(notice, Incomplete):
            return f"the stream from {name} is not whole: {for_exception(notice.reason)}"
        return f"the room {name} restarted, and what it had not passed on is lost"


class GaveUpError(ConnectionError):
    """A connector has been without a link for its `give_up` time, and has closed."""


def skip(desk: Desk, notice: Notice, show: Callable[[Notice], object] | None = None) -> None:
    """For a taker of messages alone. It raises rather than hide a loss."""
    (show or desk.pass_over)(notice)
    if isinstance(notice, Gap | RoomRestarted | Incomplete):
        raise GapError(notice)
    if isinstance(notice, GaveUp):
        raise GaveUpError(f"gave up after {notice.after:g}s without a link")


def for_exception(text: str) -> str:
    """A peer's text, for an exception that may end up on a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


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


def with_cause(error: E, inbox: Inbox) -> E:
    """It gets a note if a connector's dials are failing, which only events would say."""
    if inbox.dial_failure is not None:
        error.add_note(f"chatterd-trio: the last dial failed: {for_exception(inbox.dial_failure)}")
    return error


def unconfirmed_error(lost: Unconfirmed, inbox: Inbox) -> UnconfirmedError:
    by_peer = {
        peer: [message for record in records for message in record.messages()]
        for peer, records in lost.by_peer.items()
    }
    return with_cause(UnconfirmedError(by_peer, lost.omitted, lost.spooled), inbox)
