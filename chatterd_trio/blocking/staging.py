"""Messages on their way from the callers' threads to the Trio thread.

A caller cannot wait for that thread with each message. So it is promised space first, and what it
then sends is added without further checks.
"""

import threading
from collections.abc import Callable

from ..api.sending import To


class Staging:
    """It takes messages for the targets that have had space, up to one allowance for them all."""

    def __init__(self, allowance: int, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._lock = threading.RLock()  # since a signal handler may send too
        self._runs: list[tuple[To, list[bytes]]] = []
        self._targets: set[To] = set()
        self._whole_allowance = allowance
        self._allowance = 0
        self.is_closed = False

    def add(self, messages: list[bytes], size: int, to: To) -> bool:
        """Returns False if there is no allowance for these."""
        with self._lock:
            runs = self._runs
            if self._allowance <= 0:
                return False
            if runs and runs[-1][0] is to:
                runs[-1][1].extend(messages)
                self._allowance -= size
                return True
            if not isinstance(to, To) or to not in self._targets:
                return False
            runs.append((to, messages))
            self._allowance -= size
        self._ring()
        return True

    def allow(self, to: To) -> None:
        with self._lock:
            if self._allowance <= 0 and not self.is_closed:
                self._allowance, self._targets = self._whole_allowance, set()
            self._targets.add(to)

    def take(self) -> list[tuple[To, list[bytes]]]:
        if not self._runs:
            return []
        with self._lock:
            runs, self._runs = self._runs, []
            return runs

    def close(self) -> None:
        """All that was added is there for the next `take`, and nothing more will be."""
        with self._lock:
            self._allowance, self.is_closed = 0, True
