"""Fitting any text into columns, in the terminal's encoding.

urwid's own layout adds up the widths of a row's pieces, but its canvas measures the row whole, and
raises if that is wider. In Burmese, the Indic scripts and some emoji the two differ. Here every row
is measured whole, just as the canvas will.
"""

import bisect
import functools
import unicodedata
from collections.abc import Iterator
from typing import Final

import urwid

Markup = list[str | tuple[str, str]]

_STAND_INS: Final = dict(zip("…✓»█░·─│↵", "~+>#.--|$", strict=True))
_MAX_CHARACTERS_PER_COLUMN: Final = 8  # so that a row costs little, however long the text


def drawable(text: str) -> str:
    """With a stand-in or an escape for each character that the terminal's encoding lacks."""
    encoding = urwid.util.get_encoding()
    if encoding == "utf-8" or text.isascii():
        return text
    return "".join(_drawable_character(character, encoding) for character in text)


@functools.lru_cache(4096)
def _drawable_character(character: str, encoding: str) -> str:
    size = len(character.encode(encoding, "ignore"))
    # Outside UTF-8, urwid takes each byte for a column.
    if character.isascii() or 0 < size == urwid.calc_width(character, 0, 1):
        return character
    return _STAND_INS.get(character) or character.encode("ascii", "backslashreplace").decode()


def _encoded(text: str) -> bytes:
    return text.encode(urwid.util.get_encoding(), "replace")


def columns(text: str) -> int:
    data = _encoded(text)
    return urwid.calc_width(data, 0, len(data))


def fitting(text: str, width: int) -> int:
    """How many of the first characters fit into `width` columns."""
    count = min(len(text), max(width, 0) * _MAX_CHARACTERS_PER_COLUMN)
    if columns(text[:count]) > width:
        count = bisect.bisect(range(1, count), width, key=lambda end: columns(text[:end]))
    return count


def _first_row(text: str, width: int) -> tuple[int, int]:
    """Where it ends and where the next starts: at a space, or else not before a mark."""
    count = fitting(text, width)
    if count == len(text):
        return count, count
    if (space := text.rfind(" ", 0, count + 1)) > 0 and columns(text[:space]) <= width:
        return space, space + 1
    for end in range(count, 0, -1):
        if not unicodedata.category(text[end]).startswith("M") and columns(text[:end]) <= width:
            return end, end
    return count, max(count, 1)  # a character that is wider than the row is left out


class Text(urwid.Widget):
    """Styled text that wraps, or with `clip` has each long line cut short."""

    _sizing = frozenset([urwid.FLOW])

    def __init__(self, markup: Markup, *, clip: bool = False) -> None:
        super().__init__()
        self._clip = clip
        self._lines: list[list[tuple[str | None, str]]] = [[]]
        for part in markup:
            style, text = (None, part) if isinstance(part, str) else part
            first, *others = drawable(text).split("\n")
            self._lines[-1].append((style, first))
            self._lines += [[(style, other)] for other in others]

    def rows(self, size: tuple[int], focus: bool = False) -> int:
        return len(self._lines) if self._clip else self.render(size).rows()

    def render(self, size: tuple[int, ...], focus: bool = False) -> urwid.Canvas:
        (width,) = size
        rows = [row for line in self._lines for row in self._lay_out(line, width)]
        return urwid.TextCanvas(
            [b"".join(data for _, data in row) for row in rows],
            [[(style, len(data)) for style, data in row if data] for row in rows],
            maxcol=width,
        )

    def _lay_out(
        self, line: list[tuple[str | None, str]], width: int
    ) -> Iterator[list[tuple[str | None, bytes]]]:
        text = "".join(part for _, part in line)
        if self._clip:
            end, ellipsis = fitting(text, width), ""
            if end < len(text):
                shorter = fitting(text, width - 1)
                if columns(text[:shorter] + drawable("…")) <= width:
                    end, ellipsis = shorter, drawable("…")
            yield [*_cut(line, 0, end), (None, _encoded(ellipsis))]
            return
        start = 0
        while True:
            end, following = _first_row(text[start:], width)
            yield _cut(line, start, start + end)
            if (start := start + following) >= len(text):
                return


def _cut(
    line: list[tuple[str | None, str]], start: int, end: int
) -> list[tuple[str | None, bytes]]:
    row = []
    for style, part in line:
        row.append((style, _encoded(part[max(start, 0) : max(end, 0)])))
        start, end = start - len(part), end - len(part)
    return row
