"""The JSON of `/status`, as a table for people. Any of its text may be a peer's."""

import math
import unicodedata
from typing import Any, Final

from ..text.escape import printable
from ..text.quantities import format_duration

Fields = dict[str, Any]

_HEADINGS: Final = (
    *("PEER", "STATE", "ADDRESS", "HEARD", "RTT"),
    *("WE HOLD", "IT HOLDS", "OLDEST", "RECONNECTS", "STREAMS"),
)
_LEFT_COLUMNS: Final = 3


def worst_first(peer: Fields) -> tuple[object, ...]:
    """The absent and then the quiet, longest first. Then by the oldest backlog, either way."""
    heard = math.inf if peer["last_heard"] is None else peer["last_heard"]
    backlog = max(int(peer["backlog_age"] or 0), int(peer["unconfirmed_age"] or 0))
    silence = heard if not peer["linked"] or 2 * heard > peer["timeout"] else 0
    return peer["linked"], -silence, -backlog, -peer["reconnects"], peer["name"]


def _age(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(round(seconds))


def _row(peer: Fields) -> tuple[str, ...]:
    theirs, round_trip = peer["backlog_messages"], peer["round_trip"]
    return (
        printable(peer["name"]).replace("\t", r"\t"),
        "linked" if peer["linked"] else "absent",
        printable(peer["address"] or "-"),
        _age(peer["last_heard"]),
        "-" if round_trip is None else f"{round_trip * 1000:.1f}ms",
        f"{peer['unconfirmed_messages']:d}",
        "-" if theirs is None else f"{theirs:d}",
        _age(peer["backlog_age"]),
        f"{peer['reconnects']:d}",
        f"{peer['streams']:d}",
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    seen = (each for each in text if not unicodedata.combining(each))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in seen)


def table(status: Fields) -> list[str]:
    peers = status["peers"]
    linked = sum(peer["linked"] for peer in peers)
    health = "; ".join(status["problems"]) or "healthy"
    rows = [_HEADINGS, *map(_row, peers)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = [
        printable(f"{status['name']}: {health}, {linked} linked, {len(peers) - linked} absent")
    ]
    for row in rows:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        pairs = enumerate(zip(row, gaps, strict=True))
        cells = (cell + gap if at < _LEFT_COLUMNS else gap + cell for at, (cell, gap) in pairs)
        lines.append("  ".join(cells))
    return lines
