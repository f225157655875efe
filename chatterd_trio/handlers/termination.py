"""Listening in on a program's own handler for SIGTERM.

After their shutdown, uvicorn and gunicorn end by that signal, and so without exit handlers. Where
there is no handler we add none: one in Python can be missed by a thread that is about to block.
"""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Final

_LOOK_PERIOD: Final = 0.1
_LONGEST_SHUTDOWN: Final = 90.0  # systemd's patience; one that lives longer has chosen to go on

_look_at = 0.0
_ours: Callable[[int, FrameType | None], None] | None = None
_under_way_until = 0.0


def is_under_way() -> bool:
    return _under_way_until > 0 and time.monotonic() < _under_way_until


def listen() -> None:
    """Call it often, since a server may set its handler at any time."""
    global _look_at, _ours
    if time.monotonic() < _look_at or threading.current_thread() is not threading.main_thread():
        return
    _look_at = time.monotonic() + _LOOK_PERIOD
    if callable(theirs := signal.getsignal(signal.SIGTERM)) and theirs is not _ours:

        def note(number: int, frame: FrameType | None) -> None:
            global _under_way_until
            _under_way_until = time.monotonic() + _LONGEST_SHUTDOWN
            theirs(number, frame)

        signal.signal(signal.SIGTERM, _ours := note)


def forget() -> None:
    """In a forked child."""
    global _look_at, _under_way_until
    _look_at = _under_way_until = 0.0
