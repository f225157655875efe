"""Readiness, status and the watchdog, as sd_notify(3) describes them."""

import contextlib
import os
import socket

from ..timing import ticks


class Notifier:
    """Does nothing unless NOTIFY_SOCKET is set."""

    def __init__(self) -> None:
        path = os.environ.get("NOTIFY_SOCKET", "")
        self._path = "\0" + path[1:] if path.startswith("@") else path

    def notify(self, state: str) -> None:
        if self._path:
            # Like sd_notify's callers, carry on if the manager is not there to listen.
            with contextlib.suppress(OSError):
                self._socket.sendto(state.encode(), socket.MSG_DONTWAIT, self._path)

    def __enter__(self) -> "Notifier":
        if self._path:  # made early, because descriptors may run out
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        return self

    def __exit__(self, *_: object) -> None:
        if self._path:
            self._socket.close()

    async def feed_watchdog(self) -> None:
        """From the event loop, so that it is a stuck loop that starves it."""
        limit = os.environ.get("WATCHDOG_USEC", "")
        is_ours = os.environ.get("WATCHDOG_PID") in (None, str(os.getpid()))
        if self._path and is_ours and limit.isdecimal() and int(limit):
            async for _ in ticks(int(limit) / 2e6):
                self.notify("WATCHDOG=1")
