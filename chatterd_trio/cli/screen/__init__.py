"""`--ui`: a chat screen. It is one more consumer of the public events."""

import importlib.util
import os
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from ... import Endpoint, Notice
from ..failure import Failure
from ..text.stderr import Stderr
from ..text.wording import Wording

if TYPE_CHECKING:
    from .chat import Chat


def open_screen(
    args: Namespace,
    endpoint: Endpoint,
    wording: Wording,
    stderr: Stderr,
    observe: Callable[[Notice], None],
) -> "Chat":
    if importlib.util.find_spec("urwid") is None:
        raise Failure(
            "--ui needs the extra chatterd-trio[ui]; in a clone, run: pip install '.[ui]'"
        )
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise Failure(
            "--ui needs a terminal on stdin and stdout; for pipes and files, leave it out"
        )
    from .chat import Chat

    return Chat(endpoint, wording, stderr, observe, was_history_asked=bool(args.history))
