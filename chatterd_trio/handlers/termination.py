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

_look_at = 0.0
_ours: Callable[[int, FrameType | None], None] | None = None
is_under_way = False


def listen() -> None:
    """Call it often, since a server may set its handler at any time."""
    global _look_at, _ours
    if time.monotonic() < _look_at or threading.current_thread() is not threading.main_thread():
        return
    _look_at = time.monotonic() + _LOOK_PERIOD
    if callable(theirs := signal.getsignal(signal.SIGTERM)) and theirs is not _ours:

        def note(number: int, frame: FrameType | None) -> None:
            global is_under_way
            is_under_way = True
            theirs(number, frame)

        signal.signal(signal.SIGTERM, _ours := note)


def forget() -> None:
    """In a forked child."""
    global _look_at, is_under_way
    _look_at, is_under_way = 0.0, False
