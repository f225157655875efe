"""Argument checks, which give seconds. Each comparison is written so that NaN fails it."""

from datetime import datetime, timedelta
from math import inf

Duration = float | timedelta


def seconds(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def positive(name: str, duration: Duration) -> float:
    # Less than a nanosecond is zero to the kernel.
    if not 1e-9 <= (amount := seconds(duration)) < inf:
        raise ValueError(f"{name} must be positive (1 ns or more) and finite, not {duration!r}")
    return amount


def not_negative(name: str, duration: Duration) -> float:
    if not (amount := seconds(duration)) >= 0:
        raise ValueError(f"{name} must be zero or more, not {duration!r}")
    return amount


def timestamp(when: datetime) -> float:
    if when.utcoffset() is None:
        raise ValueError(f"{when!r} is naive: give it a time zone")
    return when.timestamp()
