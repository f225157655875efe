"""What the screen is made of: the conversation, the panel of peers and the input line."""

import enum
import itertools
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Final

import urwid

from ... import PeerStatistics, Statistics
from ..text.escape import escape, printable
from .text import Markup, Text, columns, drawable, fitting

HISTORY: Final = 2000
_LONGEST_SHOWN: Final = 4000
_PANEL_WIDTH: Final = 22
_BAR: Final = 10
_PANEL_ROWS: Final = 100
_PROMPT: Final = "> "

_SPEAKERS: Final = [
    f"{shade} {hue}" for shade in ("dark", "light") for hue in ("cyan", "magenta", "green", "blue")
]
# Name, foreground, background, and the style without colour.
PALETTE: Final = [
    ("bar", "white", "dark blue", "standout"),
    ("alarm", "white,bold", "dark red", "standout,bold"),
    ("quiet", "dark gray", "", ""),
    ("strong", "bold", "", "bold"),
    ("good", "dark green", "", ""),
    ("warning", "brown", "", "bold"),
    ("bad", "light red", "", "bold"),
    *((colour, f"{colour},bold", "", "bold") for colour in _SPEAKERS),
]


class Mark(enum.Enum):
    WAITING = ("warning", "…")
    CONFIRMED = ("good", "✓")
    WRITTEN = ("quiet", "»")  # to a plain peer, which cannot confirm


class Colours(dict[str, str]):
    """A colour for each speaker: a different one while they last, and then by hash."""

    def __missing__(self, name: str) -> str:
        if len(self) < len(_SPEAKERS):
            return self.setdefault(name, _SPEAKERS[len(self)])
        return _SPEAKERS[zlib.crc32(printable(name).encode()) % len(_SPEAKERS)]


class Line:
    """With no speaker it is a note from the program. It is escaped only if it comes into view."""

    __slots__ = ("at", "data", "mark", "speaker")

    def __init__(self, speaker: str | None, data: bytes, mark: Mark | None = None) -> None:
        self.at = time.time()
        self.speaker = speaker
        self.data = data if len(data) <= _LONGEST_SHOWN else _shortened(data)
        self.mark = mark


def _shortened(data: bytes) -> bytes:
    return f"{data[:_LONGEST_SHOWN].decode(errors='ignore')}… ({len(data)} bytes)".encode()


class Conversation(urwid.Widget):
    """Lays out only the lines in view, from the bottom up, so a flood costs no more than a chat."""

    _sizing = frozenset([urwid.BOX])

    def __init__(self, colours: Colours) -> None:
        super().__init__()
        self._colours = colours
        self._lines: deque[Line] = deque(maxlen=HISTORY)
        self._in_view = 1
        self.below = 0  # lines under the view, when scrolled back

    def add(self, lines: list[Line]) -> None:
        self._lines += lines
        self._scroll_to(self.below and self.below + len(lines))

    def page(self, back: int) -> None:
        self._scroll_to(self.below + back * max(self._in_view - 1, 1))

    def _scroll_to(self, below: int) -> None:
        self.below = max(min(below, len(self._lines) - self._in_view + 1, len(self._lines) - 1), 0)
        self._invalidate()

    def changed(self) -> None:
        self._invalidate()

    def render(self, size: tuple[int, ...], focus: bool = False) -> urwid.Canvas:
        width, height = size
        shown: list[urwid.Canvas] = []
        rows = 0
        for line in itertools.islice(reversed(self._lines), self.below, None):
            if rows >= height:
                break
            shown.append(self._widget(line).render((width,)))
            rows += shown[-1].rows()
        while self.below and rows < height:  # scrolled past the top
            shown.insert(0, self._widget(self._lines[-self.below]).render((width,)))
            rows += shown[0].rows()
            self.below -= 1
        self._in_view = len(shown) + (rows < height)
        shown.append(urwid.SolidCanvas(" ", width, max(height - rows, 1)))
        canvas = urwid.CanvasCombine([(each, None, False) for each in reversed(shown)])
        # The filler goes, and of a line that does not fit, the part at the edge of the view.
        canvas.trim(
            1
            if self.below and len(shown) - 1 + self.below >= len(self._lines)
            else canvas.rows() - height,
            height,
        )
        return canvas

    def _widget(self, line: Line) -> urwid.Columns:
        text = escape(line.data).decode().replace("\t", " ")
        body: Markup = [("quiet", f"* {text}")]
        if line.speaker is not None:
            style = "strong" if line.mark else self._colours[line.speaker]
            body = [(style, f"{shown_name(line.speaker)}: "), text]
        clock = time.strftime("%H:%M:%S ", time.localtime(line.at))
        margin: Markup = [("quiet", clock), line.mark.value if line.mark else " "]
        return urwid.Columns([(11, Text(margin)), Text(body)])


def shown_name(name: str) -> str:
    return printable(name).replace("\t", " ")


def round_trip(peer: PeerStatistics) -> str:
    if peer.round_trip is None:
        return "v3" if peer.peer.plain else ""
    milliseconds = peer.round_trip * 1000
    return f"{milliseconds:.{1 if milliseconds < 100 else 0}f} ms"


def panel(now: Statistics, room: Iterable[str], colours: Colours) -> Text:
    markup: Markup = [("strong", "Peers\n")]
    for peer in sorted(now.peers, key=lambda peer: not peer.linked)[:_PANEL_ROWS]:
        markup += [(colours[peer.peer.name], shown_name(peer.peer.name)), "\n "]
        if peer.silence is None:
            markup.append(("bad", "away\n"))
            continue
        used = min(peer.silence / peer.timeout, 1)
        filled = round(used * _BAR)
        style = "good" if used < 0.5 else "warning" if used < 0.75 else "bad"
        markup += [
            (style, "█" * filled),
            ("quiet", "░" * (_BAR - filled)),
            f" {round_trip(peer)}\n",
        ]
    if others := list(itertools.islice(room, _PANEL_ROWS)):
        markup.append(("strong", "\nIn the room\n"))
        markup += [(colours[name], shown_name(name) + "\n") for name in others]
    return Text(markup, clip=True)


class Body(urwid.WidgetPlaceholder[Any]):
    """The conversation, with the panel beside it if the terminal is wide enough for both."""

    def __init__(self, conversation: Conversation, panel: urwid.Filler[Any]) -> None:
        rule = urwid.AttrMap(urwid.SolidFill(drawable("│")), "quiet")
        self._narrow = conversation
        self._wide = urwid.Columns([conversation, (1, rule), (_PANEL_WIDTH, panel)])
        super().__init__(self._wide)

    def fit(self, width: int) -> None:
        self.original_widget = self._wide if width >= 2 * _PANEL_WIDTH + 10 else self._narrow


class InputLine(urwid.Edit):
    """An editor with readline's commonest keys and a history. `submit` says whether it took it."""

    def __init__(self, submit: Callable[[str], bool]) -> None:
        super().__init__(("strong", _PROMPT), wrap="clip")
        self._submit = submit
        self._history: deque[str] = deque([""], maxlen=200)  # the last is the line being written
        self._place = 0
        self._is_pasting = False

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
        before, after = (
            drawable(shown_name(side))
            for side in (self.edit_text[: self.edit_pos], self.edit_text[self.edit_pos :])
        )
        free = width - len(_PROMPT) - 1
        before = before[len(before) - fitting(before[::-1], free) :]
        while before and columns(before) > free:  # backwards, it may have measured less
            before = before[1:]
        return before, after

    def keypress(self, size: Any, key: str) -> str | None:
        text, position = self.edit_text, self.edit_pos
        match key:
            case "begin paste" | "end paste":
                self._is_pasting = key == "begin paste"
            case "enter" if text.strip():
                # Only a key press runs a command. A pasted line is text, which // makes it.
                if self._submit("/" + text if self._is_pasting and text[0] == "/" else text):
                    self._history[-1] = text
                    self._history.append("")
                    self._recall(len(self._history) - 1)
            case "up" | "down":
                if self._place == len(self._history) - 1:
                    self._history[-1] = text
                self._recall(self._place + (1 if key == "down" else -1))
            case "ctrl a" | "home":
                self.edit_pos = 0
            case "ctrl e" | "end":
                self.edit_pos = len(text)
            case "ctrl u":
                self._cut(0, position)
            case "ctrl k":
                self._cut(position, len(text))
            case "ctrl w":
                self._cut(text[:position].rstrip().rfind(" ") + 1, position)
            case _:
                return super().keypress(size, " " if key == "tab" else key)
        return None

    def _recall(self, place: int) -> None:
        self._place = max(min(place, len(self._history) - 1), 0)
        self.edit_text = self._history[self._place]
        self.edit_pos = len(self.edit_text)

    def _cut(self, start: int, stop: int) -> None:
        self.edit_text = self.edit_text[:start] + self.edit_text[stop:]
        self.edit_pos = start
