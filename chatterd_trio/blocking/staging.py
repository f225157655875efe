"""Messages on their way from the callers' threads to the Trio thread."""

import threading

from ..core.peer import Peer


class Staging:
    """It takes messages for one target, up to an allowance that the Trio thread renews."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._messages: list[bytes] = []
        self._to: Peer | None = None
        self._allowance = 0
        self.is_closed = False

    def add(self, messages: list[bytes], size: int, to: Peer | None) -> int:
        """Returns how many are waiting now, or -1 if there is no allowance for these."""
        with self._lock:
            if self._allowance <= 0 or to is not self._to:
                return -1
            self._messages += messages
            self._allowance -= size
            return len(self._messages)

    def allow(self, to: Peer | None, size: int) -> None:
        with self._lock:
            if not self.is_closed and (not self._messages or to is self._to):
                self._to, self._allowance = to, size

    def take(self) -> tuple[list[bytes], Peer | None]:
        with self._lock:
            messages, self._messages = self._messages, []
            return messages, self._to

    def close(self) -> None:
        """All that was added is there for the next `take`, and nothing more will be."""
        with self._lock:
            self._allowance, self.is_closed = 0, True
