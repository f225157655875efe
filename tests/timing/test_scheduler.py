import gc
import math
import weakref
from datetime import UTC, datetime, timedelta

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from chatterd_trio.testing.clocks import FakeClocks
from chatterd_trio.timing import Scheduler


@pytest.fixture
def clocks():
    return FakeClocks()


@pytest.fixture
async def scheduler(clocks):
    return Scheduler(clocks=clocks)


@pytest.fixture
async def fired(scheduler, nursery):
    """The values that a waiting task has received, each with the time it came."""

    async def consume():
        async for entry in scheduler:
            log.append((entry.value, trio.current_time()))

    log = []
    nursery.start_soon(consume)
    await wait_all_tasks_blocked()
    return log


def wall_in(clocks, seconds):
    return clocks.now() + timedelta(seconds=seconds)


async def test_four_kinds_come_in_order_and_equals_in_arrival_order(
    scheduler, clocks, fired, autojump_clock
):
    scheduler.every(2, "every")
    scheduler.after(0.1, "before")
    scheduler.at(wall_in(clocks, 0.1), "at")
    scheduler.after(0.1, "behind")
    scheduler.soon("soon")
    await trio.sleep(5)
    tenth = [("before", 0.1), ("at", 0.1), ("behind", 0.1)]
    assert fired == [("soon", 0), *tenth, ("every", 2), ("every", 4)]
    assert [(entry.due, entry.next_due) for entry in scheduler.pending()] == [(4, 6)]


async def test_adjusting_reaches_the_waiting_task(scheduler, clocks, fired, autojump_clock):
    earlier, later, cancelled, alarm = (scheduler.after(10, name) for name in "elca")
    beat = scheduler.every(100, "b")
    await trio.sleep(1)
    earlier.reschedule(1)
    later.reschedule(11)
    cancelled.cancel()
    cancelled.cancel()
    alarm.reschedule_at(wall_in(clocks, 2))
    beat.period = 7
    await trio.sleep_until(15)
    assert fired == [("e", 2), ("a", 3), ("b", 7), ("l", 12), ("b", 14)]
    assert len(scheduler) == 1


async def test_a_new_period_does_not_revive_but_rescheduling_does(scheduler, autojump_clock):
    entry = scheduler.every(5, None)
    entry.cancel()
    entry.period = 2
    assert (len(scheduler), entry.next_due) == (0, None)
    entry.reschedule(1)
    assert [(await anext(scheduler)).due for _ in range(3)] == [1, 3, 5]


async def test_missed_firings_coalesce(scheduler, autojump_clock):
    entry = scheduler.every(1, None, first=0.5)
    assert scheduler.pop_due() is None
    await trio.sleep(4)
    assert (scheduler.pop_due(), entry.due, entry.missed) == (entry, 3.5, 3)
    assert (await anext(scheduler), entry.due, entry.missed) == (entry, 4.5, 0)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (86400, [("alarm", 1), ("delay", 10)]),
        (15, [("alarm", 5), ("delay", 10)]),
        (-86400, [("delay", 10), ("alarm", 86420)]),
    ],
)
async def test_steps_move_alarms_and_not_delays(
    scheduler, clocks, fired, step, expected, autojump_clock
):
    scheduler.after(10, "delay")
    await wait_all_tasks_blocked()
    scheduler.at(wall_in(clocks, 20), "alarm")  # not the earliest, yet steps now matter
    await trio.sleep(1)
    clocks.step_wall(step)
    await trio.sleep_until(100_000)
    clocks.step_wall(-200_000)  # the civil time comes round again
    await trio.sleep_until(500_000)
    assert fired == expected


async def test_an_alarm_slept_through_fires_on_waking(scheduler, clocks, fired, autojump_clock):
    scheduler.at(wall_in(clocks, 60), "alarm")
    await trio.sleep(1)
    clocks.suspend(3600)
    await trio.sleep(100)
    assert fired == [("alarm", 1)]


async def test_without_alarms_it_wakes_only_for_entries(scheduler, clocks, fired, autojump_clock):
    scheduler.at(wall_in(clocks, 5), "alarm").cancel()
    scheduler.after(3600, "delay")
    await wait_all_tasks_blocked()
    assert trio.lowlevel.current_statistics().seconds_to_next_deadline == 3600


async def test_a_burst_lets_other_tasks_run(scheduler, fired, autojump_clock):
    for number in range(1000):
        scheduler.soon(number)
    seen = [0]
    while len(scheduler):
        await trio.lowlevel.checkpoint()
        seen.append(len(fired))
        # Two bursts, since Trio may run a task last in one pass and first in the next.
        assert seen[-1] - seen[-2] <= 2 * 64
    assert fired == [(number, 0) for number in range(1000)]


async def test_a_cancelled_wait_consumes_nothing(scheduler, autojump_clock):
    entry = scheduler.soon(None)
    with trio.CancelScope() as scope:
        scope.cancel()
        await anext(scheduler)
    assert scheduler.pending() == [entry]


async def test_cancelled_entries_do_not_pile_up(scheduler, autojump_clock):
    class Value:
        pass

    scheduler.after(1, "keeps the others from surfacing")
    alive = weakref.WeakSet()
    for _ in range(1000):
        alive.add(value := Value())
        scheduler.after(2, value).cancel()
    gc.collect(0)
    assert len(alive) <= 2


async def test_one_waiter_at_a_time(scheduler, fired, autojump_clock):
    with pytest.raises(trio.BusyResourceError):
        await anext(scheduler)


async def test_threads_submit_on_the_real_clock():
    def submit(thread):
        for number in range(100):
            scheduler.submit_threadsafe(0, (thread, number))
        scheduler.submit_threadsafe(datetime.now(UTC) + timedelta(seconds=0.01), (thread, 100))
        with pytest.raises(ValueError, match="delay"):
            scheduler.submit_threadsafe(math.nan, None)

    scheduler = Scheduler()
    async with trio.open_nursery() as nursery:
        for thread in range(3):
            nursery.start_soon(trio.to_thread.run_sync, submit, thread)
        values = [(await anext(scheduler)).value for _ in range(303)]
    for thread in range(3):
        assert [number for sender, number in values if sender == thread] == list(range(101))


async def test_bad_values_leave_it_unchanged(scheduler, clocks, autojump_clock):
    once, repeating = scheduler.after(1, None), scheduler.every(2, None)
    for complaint, call in [
        ("delay", lambda: scheduler.after(math.nan, None)),
        ("delay", lambda: once.reschedule(-1)),
        ("period", lambda: scheduler.every(0, None)),
        ("first", lambda: scheduler.every(1, None, first=-1)),
        ("naive", lambda: scheduler.at(datetime(2030, 1, 1), None)),
        ("repeating", lambda: repeating.reschedule_at(clocks.now())),
        ("repeating", lambda: setattr(once, "period", 1)),
    ]:
        with pytest.raises(ValueError, match=complaint):
            call()
    with pytest.raises(RuntimeError, match="FakeClocks"):
        Scheduler().at(clocks.now(), None)
    assert [entry.next_due for entry in scheduler.pending()] == [1, 2]


async def test_each_firing_keeps_its_values_and_stands_for_its_entry(scheduler, autojump_clock):
    entry = scheduler.every(1, "beat")
    first = await anext(scheduler)
    await trio.sleep(3)
    second = await anext(scheduler)
    first.period = 5
    assert (entry.period, second.period, first.next_due) == (5, 5, 9)
    first.reschedule(2)
    assert (await anext(scheduler)).due == 6
    assert [(each.value, each.due, each.missed) for each in (first, second)] == [
        ("beat", 1, 0),
        ("beat", 4, 2),
    ]
    assert entry == first == second != scheduler.every(1, "beat")
    assert {entry: "found"}[second] == "found"
    second.cancel()
    assert (entry.next_due, first.next_due) == (None, None)
