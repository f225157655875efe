"""Delays between retries."""

import random
from datetime import timedelta


class Backoff:
    """Equal jitter: each delay is half the window, plus a random part of the other half.

    The fixed half keeps retries apart, and the random half keeps clients apart.
    The window starts at `first_ms`, doubles after each delay, and never exceeds `max_ms`.
    """

    def __init__(
        self,
        first_ms: int | timedelta,
        max_ms: int | timedelta,
        *,
        rng: random.Random | None = None,
    ) -> None:
        first_ms, max_ms = _milliseconds("first_ms", first_ms), _milliseconds("max_ms", max_ms)
        self._first_ms = self._window_ms = min(first_ms, max_ms)
        self._max_ms = max_ms
        self._rng = random.Random() if rng is None else rng

    def next_ms(self) -> int:
        """The next delay in milliseconds."""
        half = self._window_ms // 2
        self._window_ms = min(2 * self._window_ms, self._max_ms)
        return half + self._rng.randint(0, half)

    def reset(self) -> None:
        """Return to the first window, as after a success."""
        self._window_ms = self._first_ms


def _milliseconds(name: str, window: int | timedelta) -> int:
    count = window // timedelta(milliseconds=1) if isinstance(window, timedelta) else window
    if not isinstance(count, int) or count < 1:
        raise ValueError(f"{name} must be an integer from 1, or 1 ms or more, not {window!r}")
    return count
