"""Argument checks. Each comparison is written so that NaN fails it."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datetime import datetime


def positive(name: str, seconds: float) -> float:
    # Less than a nanosecond is zero to the kernel.
    if not 1e-9 <= seconds < inf:
        raise ValueError(f"{name} must be positive (1 ns or more) and finite, not {seconds!r}")
    return seconds


def not_negative(name: str, amount: float) -> float:
    if not amount >= 0:
        raise ValueError(f"{name} must be zero or more, not {amount!r}")
    return amount


def timestamp(when: datetime) -> float:
    if when.utcoffset() is None:
        raise ValueError(f"{when!r} is naive: give it a time zone")
    return when.timestamp()
