import math

import pytest
import trio
from trio.testing import assert_checkpoints

from chatterd_trio.timing import Tick, TicksMissed, ticks


async def take(ticker, count):
    return [(await anext(ticker), trio.current_time()) for _ in range(count)]


async def test_a_day_of_work_does_not_drift(autojump_clock):
    ticker = ticks(60)
    for minute in range(1, 24 * 60 + 1):
        assert await take(ticker, 1) == [(Tick(60 * minute, 0), 60 * minute)]
        await trio.sleep(59)


@pytest.mark.parametrize("period", [0.1, 1 / 3, 0.007])
@pytest.mark.parametrize("start", [0, 123456.789])
async def test_float_error_neither_repeats_nor_drops_a_tick(period, start, autojump_clock):
    await trio.sleep(start)
    ticker = ticks(period)
    for n in range(1, 200):
        assert await anext(ticker) == Tick(start + n * period, 0)
    for n in range(202, 800, 3):  # waking exactly on a beat, where division may fall short
        await trio.sleep_until(start + n * period)
        assert await anext(ticker) == Tick(start + n * period, 2)


@pytest.mark.parametrize(
    ("catch_up", "at_once"),
    [
        (0, [Tick(4, 3)]),
        (2, [Tick(2, 1), Tick(3, 0), Tick(4, 0)]),
        (math.inf, [Tick(1, 0), Tick(2, 0), Tick(3, 0), Tick(4, 0)]),
    ],
)
async def test_missed_ticks(catch_up, at_once, autojump_clock):
    ticker = ticks(1, catch_up=catch_up)
    await trio.sleep(4.5)
    expected = [*((tick, 4.5) for tick in at_once), (Tick(5, 0), 5)]
    assert await take(ticker, len(expected)) == expected


async def test_raise_on_missed_and_resume(autojump_clock):
    ticker = ticks(1, raise_on_missed=True)
    await trio.sleep(1.5)
    assert await anext(ticker) == Tick(1, 0)  # late is not missed
    await trio.sleep(3)
    with pytest.raises(TicksMissed, match="missed 2") as caught:
        await anext(ticker)
    assert caught.value.tick == Tick(4, 2)
    assert await anext(ticker) == Tick(5, 0)


@pytest.mark.parametrize(("period", "dues"), [(6, [16, 22]), (20, [30, 50]), (1, [14, 15])])
async def test_period_changes_under_a_waiting_task(period, dues, nursery, autojump_clock):
    async def change():
        await trio.sleep_until(14)
        ticker.period = period

    ticker = ticks(10)
    nursery.start_soon(change)
    assert await take(ticker, 3) == [(Tick(due, 0), due) for due in [10, *dues]]
    assert ticker.period == period


async def test_a_due_tick_is_a_checkpoint_and_survives_cancellation(autojump_clock):
    ticker = ticks(1, first=0)
    with trio.move_on_after(0):
        await anext(ticker)
    with assert_checkpoints():
        assert await anext(ticker) == Tick(0, 0)


@pytest.mark.parametrize("bad", [0, -1, math.nan, math.inf])
async def test_bad_periods(bad):
    with pytest.raises(ValueError, match="period"):
        ticks(bad)
    with pytest.raises(ValueError, match="period"):
        ticks(1).period = bad


@pytest.mark.parametrize("option", ["first", "catch_up"])
@pytest.mark.parametrize("bad", [-1, math.nan])
async def test_bad_options(option, bad):
    with pytest.raises(ValueError, match=option):
        ticks(1, **{option: bad})
