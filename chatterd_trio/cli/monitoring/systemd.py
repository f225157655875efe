"""Readiness, status and the watchdog, as sd_notify(3) describes them."""

import errno
import os
import socket
import time
from typing import Final

import trio

from ...timing import ticks

# Polled, because an unconnected socket counts as writable however full the manager's queue is.
_RETRY: Final = 0.05
_LAST_RETRIES: Final = 20
_TRANSIENT: Final = frozenset({errno.EAGAIN, errno.ENOBUFS, errno.ENOMEM})


class Notifier:
    """Does nothing unless NOTIFY_SOCKET is set."""

    def __init__(self) -> None:
        path = os.environ.get("NOTIFY_SOCKET", "")
        self._path = "\0" + path[1:] if path.startswith("@") else path
        self._unsent: dict[str, str] = {}  # oldest first, by the variable that each begins with
        self._held_up = trio.Event()

    def notify(self, state: str) -> None:
        """Never waits. While the manager's queue is full, the last state of each kind is kept."""
        if self._path:
            kind = state.partition("=")[0]
            self._unsent.pop(kind, None)
            self._unsent[kind] = state
            if not self._send_unsent():
                self._held_up.set()

    def __enter__(self) -> "Notifier":
        if self._path:  # made early, because descriptors may run out
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        return self

    def __exit__(self, *_: object) -> None:
        if self._path:
            with self._socket:
                for _attempt in range(_LAST_RETRIES):
                    if self._send_unsent():
                        break
                    time.sleep(_RETRY)  # the run is over, so there is no task left to hold up

    async def feed_watchdog(self) -> None:
        """From the event loop, so that it is a stuck loop that starves it. Also sends again."""
        limit = os.environ.get("WATCHDOG_USEC", "")
        is_ours = os.environ.get("WATCHDOG_PID") in (None, str(os.getpid()))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._retry)
            if self._path and is_ours and limit.isdecimal() and int(limit):
                async for _ in ticks(int(limit) / 2e6):
                    self.notify("WATCHDOG=1")

    async def _retry(self) -> None:
        while True:
            await self._held_up.wait()
            await trio.sleep(_RETRY)
            if self._send_unsent():
                self._held_up = trio.Event()

    def _send_unsent(self) -> bool:
        """Returns whether nothing is left."""
        for kind, state in list(self._unsent.items()):
            try:
                self._socket.sendto(state.encode(), socket.MSG_DONTWAIT, self._path)
            except OSError as error:
                if error.errno in _TRANSIENT:
                    return False
                # Like sd_notify's callers, carry on if the manager is not there to listen.
            del self._unsent[kind]
        return True
