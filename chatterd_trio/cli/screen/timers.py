"""The screen's timed commands: /in, /at, /every, /timers and /cancel."""

import datetime
import itertools
import re
from collections.abc import Callable
from typing import Final

import trio

from ...timing import Clock, Clocks, Entry, Scheduler, SystemClocks
from ..text import quantities
from ..text.quantities import format_duration

_LONGEST: Final = 1e11
_MAX_TIMERS: Final = 100
_MIN_PERIOD: Final = 0.1


class CommandError(Exception):
    """Its text explains the mistake to the user."""


def parse_duration(text: str) -> float:
    if (seconds := quantities.parse_duration(text)) is None or seconds > _LONGEST:
        raise CommandError(f"{text!r} is not a duration like 30s, 5m or 1h30m")
    return seconds


def next_local_time(text: str, now: float) -> datetime.datetime:
    """The next moment after the timestamp `now` at which local clocks show HH:MM or HH:MM:SS.

    A time that daylight saving skips is taken an hour later; of one that it repeats, the next.
    """
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", text)
    if match is None:
        raise CommandError(f"{text!r} is not a time of day like 09:30 or 21:05")
    hour, minute, second = (int(part or 0) for part in match.groups())
    today = datetime.datetime.fromtimestamp(now).replace(
        hour=hour, minute=minute, second=second, microsecond=0, fold=0
    )
    # In a skipped hour, fold=1 lies before fold=0, and must not win.
    first, again = today.timestamp(), today.replace(fold=1).timestamp()
    tomorrow = (today + datetime.timedelta(days=1)).timestamp()
    due = next(moment for moment in (first, max(first, again), tomorrow) if moment > now)
    return datetime.datetime.fromtimestamp(due, datetime.UTC)


class Timers:
    """A command takes the words after its name, and returns its answer or raises CommandError."""

    def __init__(self, clocks: Clocks | None = None) -> None:
        self._clocks = clocks or SystemClocks()
        self._scheduler: Scheduler[int] = Scheduler(clocks=clocks)
        self._numbers = itertools.count(1)
        self._timers: dict[int, tuple[Entry[int], str, str]] = {}  # with its command and its text

    def after(self, words: str) -> str:
        when, text = _split(words, "/in 5m TEXT")
        delay = parse_duration(when)
        return self._add(f"/in {when}", text, lambda number: self._scheduler.after(delay, number))

    def at(self, words: str) -> str:
        when, text = _split(words, "/at 09:30 TEXT")
        due = next_local_time(when, self._clocks.read(Clock.REALTIME))
        return self._add(f"/at {when}", text, lambda number: self._scheduler.at(due, number))

    def every(self, words: str) -> str:
        when, text = _split(words, "/every 30s TEXT")
        if (period := parse_duration(when)) < _MIN_PERIOD:
            raise CommandError("the shortest period is 100ms")
        return self._add(
            f"/every {when}", text, lambda number: self._scheduler.every(period, number)
        )

    def cancel(self, words: str) -> str:
        number = next((number for number in self._timers if str(number) == words), None)
        if number is None:
            raise CommandError("/cancel takes the number of a timer; /timers lists them")
        self._timers.pop(number)[0].cancel()
        return f"timer {number} is cancelled"

    def listing(self, words: str) -> str:
        pending = [self._describe(entry.value) for entry in self._scheduler.pending()]
        return "\n".join(pending) or "no timers"

    async def next_text(self) -> str:
        entry = await anext(self._scheduler)
        text = self._timers[entry.value][2]
        if entry.next_due is None:
            del self._timers[entry.value]
        return text

    def _add(self, command: str, text: str, schedule: Callable[[int], Entry[int]]) -> str:
        if len(self._timers) >= _MAX_TIMERS:
            raise CommandError(f"there are {_MAX_TIMERS} timers already; /cancel one first")
        number = next(self._numbers)
        self._timers[number] = schedule(number), command, text
        return self._describe(number)

    def _describe(self, number: int) -> str:
        entry, command, text = self._timers[number]
        left = max((entry.next_due or 0) - trio.current_time(), 0)
        return f"timer {number}, next in {format_duration(left)}: {command} {text}"


def _split(words: str, example: str) -> tuple[str, str]:
    when, _, text = words.partition(" ")
    if not text.strip():
        raise CommandError(f"that needs a time and a text, as in {example}")
    return when, text.strip()
