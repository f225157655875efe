"""Each duration that `timing` takes may be a timedelta."""

import random
from datetime import timedelta

import pytest
import trio

from chatterd_trio.testing import FakeClocks
from chatterd_trio.timing import (
    Backoff,
    BudgetExceeded,
    Scheduler,
    TimerFd,
    WallStepped,
    ticks,
    wait_until,
    watch_skew,
)

MINUTE = timedelta(minutes=1)


async def test_the_scheduler(autojump_clock):
    scheduler = Scheduler()
    once, repeating = scheduler.after(MINUTE, None), scheduler.every(MINUTE, None, first=2 * MINUTE)
    assert (once.next_due, repeating.next_due, repeating.period) == (60, 120, 60)
    once.reschedule(3 * MINUTE)
    repeating.period = 4 * MINUTE
    scheduler.submit_threadsafe(5 * MINUTE, None)
    assert [(await anext(scheduler)).due for _ in range(4)] == [180, 240, 300, 480]
    with pytest.raises(ValueError, match="delay"):
        scheduler.after(-MINUTE, None)


async def test_ticks(autojump_clock):
    ticker = ticks(MINUTE, first=MINUTE / 2)
    assert [(await anext(ticker)).due for _ in range(2)] == [30, 90]
    ticker.period = 2 * MINUTE
    assert (await anext(ticker)).due == 210


async def test_polling(autojump_clock):
    calls = []
    with pytest.raises(BudgetExceeded, match="150s"):
        await wait_until(lambda: calls.append(trio.current_time()), 2.5 * MINUTE, interval=MINUTE)
    assert calls == [0, 60, 120]


async def test_the_skew_threshold(autojump_clock):
    changes = watch_skew(clocks=(clocks := FakeClocks()), threshold=MINUTE)
    clocks.step_wall(61)
    assert await anext(changes) == WallStepped(61)


def test_a_timerfd():
    with TimerFd() as timer:
        timer.arm(60 * MINUTE, interval=MINUTE)
        assert 60 < timer.time_left() <= 3600


def test_backoff():
    ours = Backoff(MINUTE, 2 * MINUTE, rng=random.Random(1))
    plain = Backoff(60_000, 120_000, rng=random.Random(1))
    assert all(ours.next_ms() == plain.next_ms() for _ in range(4))
