"""After a stall of our own, such as SIGSTOP, what would have saved a peer may be waiting unread."""

from typing import Final

_LONGEST: Final = 0.25


def second_look(deadline: float, now: float) -> float | None:
    """A later deadline for the peer, if we have woken late for this one."""
    late = now - deadline
    return now + min(late, _LONGEST) if late > 1e-6 else None
