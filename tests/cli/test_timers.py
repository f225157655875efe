import datetime
import time

import pytest
import trio

from chatterd_trio.cli.screen.timers import CommandError, Timers, next_local_time
from chatterd_trio.testing import FakeClocks


@pytest.fixture(autouse=True)
def berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def utc(text):
    return datetime.datetime.fromisoformat(text + "Z")


@pytest.mark.parametrize(
    ("now", "typed", "due"),
    [
        ("2030-01-01T07:00", "09:30", "2030-01-01T08:30"),
        ("2030-01-01T08:30", "9:30", "2030-01-02T08:30"),
        ("2030-03-30T12:00", "09:30", "2030-03-31T07:30"),  # the night is an hour short
        ("2030-03-31T00:00", "02:30", "2030-03-31T01:30"),  # there is no 02:30
        ("2030-10-27T00:00", "02:30", "2030-10-27T00:30"),  # there are two
        ("2030-10-27T00:45", "02:30", "2030-10-27T01:30"),
    ],
)
def test_at_means_the_next_such_local_time(now, typed, due):
    assert next_local_time(typed, utc(now).timestamp()) == utc(due)


async def test_a_clock_step_moves_alarms_and_not_delays(autojump_clock):
    clocks = FakeClocks(start=utc("2030-01-01T08:00"))
    timers = Timers(clocks)
    assert timers.at("09:30 alarm") == "timer 1, next in 30m: /at 09:30 alarm"
    timers.after("25m delay")
    timers.every("12m again")
    clocks.step_wall(600)
    fired = [(await timers.next_text(), trio.current_time() / 60) for _ in range(4)]
    assert fired == [("again", 12), ("alarm", 20), ("again", 24), ("delay", 25)]
    assert timers.listing("") == "timer 3, next in 11m: /every 12m again"
    timers.cancel("3")
    assert timers.listing("") == "no timers"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("after", "5 hi"),
        ("after", "5m"),
        ("at", "25:00 hi"),
        ("every", "0s hi"),
        ("cancel", "1"),
        ("cancel", ""),
    ],
)
async def test_mistakes_are_explained(command, words):
    with pytest.raises(CommandError):
        getattr(Timers(), command)(words)
