"""`--json-input`: each line of stdin is an object that says whom its text is for."""

import io
import json
import re
from collections import deque
from collections.abc import Callable
from typing import Final

import trio

from ... import Endpoint
from ..text.stderr import Stderr

_LINES_PER_TURN: Final = 128
_HALF_A_PAIR: Final = re.compile("[\ud800-\udfff]")


def _parse(line: bytes) -> tuple[str | None, str]:
    """Raises ValueError. A mistake in `to` must never become a message to everyone."""
    try:
        fields = json.loads(line.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg}, at character {error.pos + 1})") from None
    except (UnicodeDecodeError, RecursionError):
        raise ValueError("it is not JSON in UTF-8") from None
    if not isinstance(fields, dict) or not isinstance(fields.get("text"), str):
        raise ValueError('expected an object like {"to": "dev2", "text": "..."}')
    if not isinstance(fields.get("to"), str) and len(fields) > 1:
        raise ValueError('"to" must be a name. A line for everyone has only "text"')
    if _HALF_A_PAIR.search(fields["text"]):
        raise ValueError("its text has half of a surrogate pair, which is no character")
    return fields.get("to"), fields["text"]


class Addressed:
    def __init__(self, endpoint: Endpoint, stderr: Stderr) -> None:
        self._endpoint = endpoint
        self._stderr = stderr
        self.unsent: deque[bytes] = deque()
        self.number = self._number_at_last_look = 1
        self.bad_lines = 0

    def add(self, lines: bytes) -> None:
        self.unsent += io.BytesIO(lines)

    def is_stuck(self) -> bool:
        """On one line, since the last call."""
        before, self._number_at_last_look = self._number_at_last_look, self.number
        return before == self.number

    async def send(self, note_done: Callable[[int], None] | None) -> None:
        """If it is cancelled, the next call goes on. `note_done` gets the size of each line."""
        while self.unsent:
            if self.number % _LINES_PER_TURN == 0:  # bad and blank ones wait for nothing
                await trio.lowlevel.checkpoint()
            line = self.unsent[0]
            try:
                if line.removeprefix(b"\xef\xbb\xbf").strip():
                    to, text = _parse(line)
                    await self._endpoint.send(text, to=to)
            except ValueError as error:
                self.bad_lines += 1
                self._stderr.say(f"line {self.number} of stdin was not sent: {error}")
            self.number += self.unsent.popleft().endswith(b"\n")
            if note_done is not None:
                note_done(len(line))
