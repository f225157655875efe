"""How long an endpoint that serves one link waits for it to come back."""

import math

from .link import Link


class ReturnWait:
    """Once the peer has finished, it only has to hear our last confirmation: that is the linger."""

    def __init__(self, *, linger: float, unfinished: float) -> None:
        self._linger = linger
        self._unfinished = unfinished
        self._was_behind = False  # our user had not dealt with everything, at the last look
        self.due_at = math.inf

    def begin(self, link: Link, now: float) -> None:
        self._was_behind = link.finished and link.intake.is_behind
        self.due_at = now + (self._linger if link.finished else self._unfinished)

    def cancel(self) -> None:
        self.due_at = math.inf

    def has_run_out(self, link: Link, now: float) -> bool:
        if now < self.due_at:
            return False
        if self._was_behind:  # the last confirmation is younger than the linger
            self.begin(link, now)
            return False
        self.cancel()
        return True
