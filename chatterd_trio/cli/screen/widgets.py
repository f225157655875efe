"""What the screen is made of: the conversation and the panel of peers."""

import enum
import itertools
import time
import zlib
from collections import Counter, deque
from typing import Any, Final

import urwid

from ... import PeerStatistics, Statistics
from ..text.escape import escape, printable
from .names import Mentions, counted, shown_name
from .text import Markup, Text, drawable

HISTORY: Final = 2000
_LONGEST_SHOWN: Final = 4000
_PANEL_WIDTH: Final = 22
_DAY: Final = 86400
_BAR: Final = 10
_PANEL_ROWS: Final = 100
ACTION: Final = "/me "

_SPEAKERS: Final = [
    f"{shade} {hue}" for shade in ("dark", "light") for hue in ("cyan", "magenta", "green", "blue")
]
# Name, foreground, background, and the style without colour.
PALETTE: Final = [
    ("bar", "white", "dark blue", "standout"),
    ("alarm", "white,bold", "dark red", "standout,bold"),
    ("quiet", "dark gray", "", ""),
    ("strong", "bold", "", "bold"),
    ("mention", "black", "brown", "standout"),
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

    def __init__(
        self, speaker: str | None, data: bytes, mark: Mark | None = None, at: float | None = None
    ) -> None:
        self.at = time.time() if at is None else at
        self.speaker = speaker
        self.data = data if len(data) <= _LONGEST_SHOWN else _shortened(data)
        self.mark = mark


def _shortened(data: bytes) -> bytes:
    return f"{data[:_LONGEST_SHOWN].decode(errors='ignore')}… ({len(data)} bytes)".encode()


class Conversation(urwid.Widget):
    """Lays out only the lines in view, from the bottom up, so a flood costs no more than a chat."""

    _sizing = frozenset([urwid.BOX])

    def __init__(self, colours: Colours, mentions: Mentions) -> None:
        super().__init__()
        self._mentions = mentions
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
        text = escape(line.data).decode().expandtabs(4)
        body: Markup = [("quiet", f"* {text}")]
        if line.speaker is not None:
            style = "strong" if line.mark else self._colours[line.speaker]
            name = shown_name(line.speaker)
            lead = f"· {name} " if text.startswith(ACTION) else f"{name}: "
            text = text.removeprefix(ACTION)
            names_us = not line.mark and self._mentions.any_in(line.data)
            body = [(style, lead), ("mention", text) if names_us else text]
        form = "%H:%M:%S " if time.time() - line.at < _DAY else "%y-%m-%d "
        clock = time.strftime(form, time.localtime(line.at))
        margin: Markup = [("quiet", clock), line.mark.value if line.mark else " "]
        return urwid.Columns([(11, Text(margin)), Text(body)])


def round_trip(peer: PeerStatistics) -> str:
    if peer.round_trip is None:
        return "v3" if peer.peer.plain else ""
    milliseconds = peer.round_trip * 1000
    return f"{milliseconds:.{1 if milliseconds < 100 else 0}f} ms"


def panel(now: Statistics, room: Counter[str], colours: Colours) -> Text:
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
    if others := list(itertools.islice(room.items(), _PANEL_ROWS)):
        markup.append(("strong", "\nIn the room\n"))
        markup += [(colours[name], counted(name, count) + "\n") for name, count in others]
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
