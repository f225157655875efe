"""The two clocks, for display."""

import time


def clocks_now() -> tuple[str, str]:
    """The wall clock as RFC 3339, and the monotonic clock in seconds."""
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    wall = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"{wall}.{nanoseconds // 1000:06}Z", f"{time.monotonic():.6f}"


def line_start(timestamps: bool) -> str:
    return "{} {} chatterd: ".format(*clocks_now()) if timestamps else "chatterd: "
