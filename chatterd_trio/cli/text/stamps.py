"""The two clocks, for display."""

import time
from datetime import UTC, datetime


def wall_time(seconds: float) -> str:
    """As RFC 3339."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def clocks_now() -> tuple[str, str]:
    """The wall clock, and the monotonic clock in seconds."""
    return wall_time(time.time()), f"{time.monotonic():.6f}"


def line_start(timestamps: bool) -> str:
    return "{} {} chatterd: ".format(*clocks_now()) if timestamps else "chatterd: "
