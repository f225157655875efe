"""Notices on stderr. Saying one never waits, so a stderr that nobody reads holds nothing up."""

import contextlib
import logging
from collections.abc import Callable
from typing import Final

import trio

from ..process.output import Output
from .escape import printable
from .stamps import line_start

ERASE_LINE: Final = b"\x1b[K"
LAST_OUTPUT: Final = 0.3  # how long an exit waits for a blocked stream
_MAX_WAITING: Final = 1 << 20


class Stderr(logging.Handler):
    def __init__(self, *, timestamps: bool, shows_trace: bool = False) -> None:
        super().__init__()
        self._timestamps = timestamps
        self._output = Output(2)
        self._waiting = bytearray()
        self._discarded = 0
        self._changed = trio.Event()
        self._closing = False
        self.shows_progress = False
        self.diverted: Callable[[str], None] | None = None  # while a screen owns the terminal
        if shows_trace:
            logger = logging.getLogger("chatterd_trio")
            logger.setLevel(logging.DEBUG)
            logger.addHandler(self)

    def say(self, text: str) -> None:
        if self.diverted is not None:
            self.diverted(text)
        elif len(self._waiting) >= _MAX_WAITING:
            self._discarded += 1
        else:
            self._add(f"{line_start(self._timestamps)}{printable(text)}\n")

    def fail(self, text: str) -> None:
        self._add(f"chatterd: error: {printable(text)}\n")

    def show_progress(self, text: str) -> None:
        """The cursor stays at its start, so that whatever comes next replaces it."""
        self.shows_progress = True
        if len(self._waiting) < _MAX_WAITING:
            self._add(f"{text}\r")

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())

    def _add(self, text: str) -> None:
        self._waiting += ERASE_LINE * self.shows_progress + text.encode()
        self._changed.set()

    def finish(self) -> None:
        """Make `run` return once all is written."""
        self._closing = True
        self._add("")

    async def run(self) -> None:
        with contextlib.suppress(OSError):  # there is nowhere left to report that
            while self._waiting or not self._closing:
                if self._waiting:
                    written = await self._output.write_some([bytes(self._waiting)])
                    del self._waiting[:written]
                elif discarded := self._discarded:
                    self._discarded = 0
                    self.say(f"{discarded} notices were discarded while nobody read stderr")
                else:
                    self._changed = trio.Event()
                    await self._changed.wait()
