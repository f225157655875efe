"""What each event is called in words. The text is not yet escaped."""

import math
from typing import Final

import trio

from ... import (
    AcceptFailed,
    Change,
    Connecting,
    DialFailed,
    Disconnected,
    Dropped,
    DropReason,
    Finished,
    Gap,
    Linked,
    Listening,
    Midstream,
    NatsFailing,
    NatsWorking,
    Notice,
    Peer,
    Presence,
    Reason,
    Reconnecting,
    Recovered,
    Rejected,
    Resending,
    RoomRestarted,
    Skipped,
    StateFailing,
    StateReused,
    StateWorking,
    Suspended,
    Unsupported,
    WallStepped,
)
from ..failure import lines

_STRANGER_NOTICES: Final = 5
_STRANGER_PERIOD: Final = 60.0

_IS_COPY: Final = (
    "the state directory was copied or restored from a backup: lines may repeat, and what the"
    " original has spooled or written since then is not here"
)
_DROPS: Final = {
    DropReason.STALLED: "dropped {peer}, which took nothing and has missed up to {lines} so far",
    DropReason.EXPIRED: "stopped keeping lines for {peer}, with {lines} unconfirmed",
    DropReason.CLOSED: "leaving {peer} with {lines} unconfirmed",
    DropReason.LEFT: "{peer} left with {lines} unconfirmed",
}
_CHANGES: Final = {
    Change.PRESENT: "present in the room: {}",
    Change.JOINED: "{} joined the room",
    Change.LEFT: "{} left the room",
    Change.TIMED_OUT: "{} timed out of the room",
}


class Wording:
    def __init__(self, name: str, dialled: str | None) -> None:
        self._name = name
        self.dialled = dialled  # a connector's name for its peer
        self._dial_failures: set[str] = set()
        self._stranger_notices: set[str] = set()
        self._quiet_until = -math.inf
        self._unsaid = 0
        self._has_several_addresses = False

    def status(self, event: Notice) -> str | None:
        """The lines of the v3 contract, and `finished`."""
        match event:
            case Listening(address):
                return f"{self._name} listening on {address}"
            case Connecting(name, address):
                return f"{self._name} connecting to {name} at {address}"
            case Linked(peer, replaces=None):
                return f"{self._name} linked with {peer.name}"
            case Disconnected(peer, Reason.TIMED_OUT):
                return f"peer {self._called(peer)} timed out"
            case DialFailed(timed_out=True):
                return f"peer {self.dialled} timed out"
            case Reconnecting(delay):
                return f"reconnecting to {self.dialled} in {round(delay * 1000)}ms"
            case Finished(peer):
                return f"peer {self._called(peer)} finished"
        return None

    def notice(self, event: Notice) -> str | None:
        """All else that is worth saying. Call it once for each event: it does not repeat itself."""
        match event:
            case Linked(peer, address, replaces=None):
                self._dial_failures.clear()
                if self._has_several_addresses:
                    return f"reached {self._called(peer)} at {address}"
            case Connecting(_, addresses):
                self._has_several_addresses = "," in addresses
            case DialFailed(reason, _, address):
                where = f" at {address}" * self._has_several_addresses
                text = f"cannot link with {self.dialled}{where}: {reason}"
                # A server's bytes can be part of the reason.
                if text not in self._dial_failures and len(self._dial_failures) < 100:
                    self._dial_failures.add(text)
                    return text
            case Disconnected(peer, Reason.REVOKED, detail):
                return f"ended the link with {self._called(peer)}: {detail}"
            case Disconnected(peer, Reason.HUNG_UP, detail):
                return f"lost the connection to {self._called(peer)}: {detail}"
            case Disconnected(peer, Reason.PROTOCOL_ERROR | Reason.REFUSED, detail):
                return self._rationed(f"closed the connection with {self._called(peer)}", detail)
            case Rejected(address, reason):
                return self._rationed(f"rejected a connection from {address}", reason)
            case AcceptFailed(reason):
                return f"cannot accept connections for now: {reason}"
            case Resending(peer, count):
                return f"{lines(count)} may repeat: sending {peer.name} what was unconfirmed"
            case Midstream(peer, count):
                earlier = "process" if self.dialled else "listener"
                return (
                    f"joined {peer.name} in mid-stream: {lines(count)} went to an earlier {earlier}"
                )
            case RoomRestarted(peer):
                return f"the room {peer.name} restarted: what it had not passed on is lost"
            case Dropped(peer, reason, unconfirmed, linked):
                # A peer that restarted is linked again under its name, and is not the one meant.
                who = f"peer {peer.name}" if linked else f"the absent peer {peer.name}"
                return _DROPS[reason].format(peer=who, lines=lines(unconfirmed))
            case Skipped(peer, count):
                return f"peer {peer.name} missed {lines(count)} in all"
            case Gap(peer, count):
                return f"missed {lines(count)} from {peer.name}, which had kept them no longer"
            case Presence(change, names):
                return _CHANGES[change].format(", ".join(names) or "nobody else")
            case Recovered(count, is_copy):
                left = f"the spool has {lines(count)} from an earlier run"
                return f"{_IS_COPY}; {left}" if is_copy else left
            case StateReused(peer):
                return f"the state directory of {peer.name} is a copy or a backup: lines may repeat"
            case StateFailing(reason):
                return f"cannot write to the state directory for now: {reason}"
            case StateWorking():
                return "writing to the state directory again"
            case NatsFailing(reason):
                return f"cannot reach the room for now, so senders wait: {reason}"
            case NatsWorking():
                return "the room is reached again"
            case Unsupported(peer, "follow"):
                return f"peer {peer.name} is too old, or plain, for the lines of followed files"
            case Unsupported(peer, "history"):
                why = "it is no room, has --no-history, or is too old"
                return self._rationed(f"{peer.name} gives no history", why)
            case Unsupported(peer, feature):
                why = f"it is too old, or plain, for --{feature}"
                return self._rationed(f"the link with {peer.name} will cost more", why)
            case WallStepped(seconds):
                return f"wall clock stepped by {seconds:+.3f}s"
            case Suspended(seconds):
                return f"woke from a suspend of {seconds:.3f}s"
        return None

    def _called(self, peer: Peer) -> str:
        return self.dialled or peer.name

    def _rationed(self, what: str, reason: str) -> str | None:
        """For what a stranger can cause: a few different reasons a minute."""
        if (now := trio.current_time()) >= self._quiet_until:
            self._quiet_until = now + _STRANGER_PERIOD
            self._stranger_notices.clear()
        kind = reason.partition("(")[0]  # without the stranger's own bytes
        if kind in self._stranger_notices or len(self._stranger_notices) >= _STRANGER_NOTICES:
            self._unsaid += 1
            return None
        self._stranger_notices.add(kind)
        unsaid, self._unsaid = self._unsaid, 0
        return f"{what}: {reason}" + (f" (and {unsaid} more, not shown)" if unsaid else "")
