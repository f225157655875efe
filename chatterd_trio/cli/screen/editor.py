"""The input line: readline's commonest keys, a history, completion and pasting."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Final

import urwid

from .names import shown_name
from .text import Text, columns, drawable, fitting

_PROMPT: Final = "> "
_NEAR_CURSOR: Final = 4096  # characters; more than any row shows
_NEXT_WORD: Final = re.compile(r"\W*\w*")
_PASTED: Final = {"enter": "\n", "tab": "\t"}


def _word_length(text: str) -> int:
    return next(_NEXT_WORD.finditer(text)).end()


class InputLine(urwid.Edit):
    """`submit` says whether it took the text. `choices` gives the words that Tab may complete."""

    def __init__(self, submit: Callable[[str], bool], choices: Callable[[], Iterable[str]]) -> None:
        super().__init__(("strong", _PROMPT), wrap="clip")
        self._submit = submit
        self._choices = choices
        self._history: deque[str] = deque([""], maxlen=200)  # the last is the line being written
        self._place = 0
        self._pasted: list[str] | None = None
        self._completions: deque[str] = deque()  # while Tab is repeated; the first is in the line

    def render(self, size: Any, focus: bool = False) -> urwid.CompositeCanvas:
        before, after = self._in_view(size[0])
        line = Text([("strong", _PROMPT), before, after], clip=True)
        canvas = urwid.CompositeCanvas(line.render(size))
        if focus:
            canvas.cursor = self.get_cursor_coords(size)
        return canvas

    def rows(self, size: Any, focus: bool = False) -> int:
        return 1

    def get_cursor_coords(self, size: Any) -> tuple[int, int]:
        return min(columns(_PROMPT + self._in_view(size[0])[0]), size[0] - 1), 0

    def _in_view(self, width: int) -> tuple[str, str]:
        """The text on either side of the cursor, scrolled so that the cursor shows."""
        text, position = self.edit_text, self.edit_pos
        before, after = (
            drawable(shown_name(side.replace("\n", "↵")))
            for side in (text[:position][-_NEAR_CURSOR:], text[position:][:_NEAR_CURSOR])
        )
        free = width - len(_PROMPT) - 1
        before = before[len(before) - fitting(before[::-1], free) :]
        while before and columns(before) > free:  # backwards, it may have measured less
            before = before[1:]
        return before, after

    def keypress(self, size: Any, key: str) -> str | None:
        if key != "tab":
            self._completions.clear()
        if self._pasted is None:
            return self._edit(size, key)
        if key == "end paste":
            self.insert_text("".join(self._pasted))
            self._pasted = None
        elif len(character := _PASTED.get(key, key)) == 1:
            self._pasted.append(character)
        return None

    def _edit(self, size: Any, key: str) -> str | None:
        text, position = self.edit_text, self.edit_pos
        match key:
            case "begin paste":
                self._pasted = []
            case "enter":
                if text.strip() and self._submit(text):
                    self._history[-1] = text
                    self._history.append("")
                    self._recall(len(self._history) - 1)
            case "tab":
                self._complete()
            case "up" | "down":
                if self._place == len(self._history) - 1:
                    self._history[-1] = text
                self._recall(self._place + (1 if key == "down" else -1))
            case "ctrl a" | "home":
                self.edit_pos = 0
            case "ctrl e" | "end":
                self.edit_pos = len(text)
            case "meta b" | "meta left" | "ctrl left":
                self.edit_pos -= _word_length(text[:position][::-1])
            case "meta f" | "meta right" | "ctrl right":
                self.edit_pos += _word_length(text[position:])
            case "meta backspace":
                self._cut(position - _word_length(text[:position][::-1]), position)
            case "meta d":
                self._cut(position, position + _word_length(text[position:]))
            case "ctrl u":
                self._cut(0, position)
            case "ctrl k":
                self._cut(position, len(text))
            case "ctrl w":
                self._cut(text[:position].rstrip().rfind(" ") + 1, position)
            case _:
                return super().keypress(size, key)
        return None

    def _complete(self) -> None:
        """Each Tab gives the next match, and after the last, what was typed."""
        if not self._completions:
            before = self.edit_text[: self.edit_pos]
            typed = before.rpartition(" ")[2].removeprefix("@")
            matches = {
                f"{choice} "
                for choice in self._choices()
                if choice.casefold().startswith(typed.casefold())
                and (not choice.startswith("/") or (typed and typed == before))
            }
            self._completions += [typed, *sorted(matches, key=str.casefold)]
        self._cut(self.edit_pos - len(self._completions[0]), self.edit_pos)
        self._completions.rotate(-1)
        self.insert_text(self._completions[0])

    def _recall(self, place: int) -> None:
        self._place = max(min(place, len(self._history) - 1), 0)
        self.edit_text = self._history[self._place]
        self.edit_pos = len(self.edit_text)

    def _cut(self, start: int, stop: int) -> None:
        self.edit_text = self.edit_text[:start] + self.edit_text[stop:]
        self.edit_pos = start
