"""The deadline that declares a peer dead: one timeout after its last traffic."""

import contextlib
import math
from collections.abc import Iterator

import trio

from ..core.second_look import second_look
from ..core.session import Session


class Silence:
    """Moving a cancel scope costs as much as a small read, so it trails the true deadline.

    It is moved when it is half a timeout behind, and `has_run_out` has the last word.
    """

    __slots__ = ("_last_chance", "_scope", "_scope_deadline", "_session", "deadline")
    _scope: trio.CancelScope

    def __init__(self, deadline: float, session: Session) -> None:
        self.deadline = self._scope_deadline = deadline
        self._session = session
        self._last_chance = -math.inf

    def watch(self, scope: trio.CancelScope) -> None:
        """`scope` is the reader's, and expires at `deadline`."""
        self._scope, self._scope_deadline = scope, self.deadline

    def hear(self, at: float) -> None:
        if (deadline := at + self._session.timeout) > self.deadline:
            self.deadline = deadline
            if 2 * (deadline - self._scope_deadline) > self._session.timeout:
                self._scope.deadline = self._scope_deadline = deadline

    def has_run_out(self, now: float, *, may_look_again: bool) -> bool:
        """After the scope has expired. If it is False, wait for `deadline` again."""
        if now < self.deadline:
            return False
        later = second_look(self.deadline, now)
        if later is None or self.deadline == self._last_chance or not may_look_again:
            return True
        self.deadline = self._last_chance = later
        return False

    def used(self, now: float) -> float:
        return max(self._session.timeout - (self.deadline - now), 0.0)

    def slept(self, seconds: float, now: float) -> None:
        """Trio's clock stood still in a suspend, and the peer's did not."""
        self._move(max(self.deadline - seconds, now))

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        self._move(math.inf)
        try:
            yield
        finally:
            self._move(trio.current_time() + self._session.timeout)

    def _move(self, deadline: float) -> None:
        self.deadline = self._scope_deadline = deadline
        if hasattr(self, "_scope"):  # the reader has begun
            self._scope.deadline = deadline
