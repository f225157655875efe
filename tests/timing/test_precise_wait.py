import os
import resource
from contextlib import contextmanager

import pytest
import trio
from trio.testing import MockClock, assert_checkpoints, wait_all_tasks_blocked

from chatterd_trio.timing import (
    Scheduler,
    SystemClocks,
    is_virtual_time,
    precise,
    sleep_until,
    ticks,
    watch_skew,
)


def open_timers():
    """The kernel's description of each of this process's timerfds."""
    descriptions = []
    for entry in os.scandir("/proc/self/fdinfo"):
        with open(entry) as file:
            descriptions.append(file.read())
    return [text for text in descriptions if "clockid:" in text]


@contextmanager
def no_descriptors_left():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize(
    ("clock", "virtual"), [(None, False), (MockClock(), True), (MockClock(rate=10), True)]
)
def test_is_virtual_time(clock, virtual):
    async def main():
        return is_virtual_time()

    assert trio.run(main, clock=clock) is virtual


@pytest.mark.parametrize("wake_on_step", [False, True])
@pytest.mark.parametrize("delay", [-1, 0, 1e-6, 0.002])
async def test_never_early_and_always_a_checkpoint(delay, wake_on_step):
    deadline = trio.current_time() + delay
    with assert_checkpoints():
        await sleep_until(deadline, wake_on_step=wake_on_step)
    assert trio.current_time() >= deadline


@pytest.mark.parametrize("error", [-86400, 86400])
async def test_a_misplaced_absolute_timer_neither_spins_nor_hangs(error, monkeypatch):
    arm_at = precise.TimerFd.arm_at
    monkeypatch.setattr(
        precise.TimerFd, "arm_at", lambda self, when, **kw: arm_at(self, when + error, **kw)
    )
    deadline = trio.current_time() + 0.01
    await SystemClocks().wait_for_step(deadline)
    assert trio.current_time() >= deadline


async def test_waits_hold_one_timer_until_cancelled():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(anext, ticks(3600))
        nursery.start_soon(anext, watch_skew())
        await wait_all_tasks_blocked()
        realtime, monotonic = sorted(open_timers(), key=lambda text: "clockid: 1" in text)
        nursery.cancel_scope.cancel()
    assert "settime flags: 00" in monotonic
    assert "settime flags: 03" in realtime  # absolute, and cancelled when the clock is set
    assert open_timers() == []


async def test_break_leaks_no_descriptor():
    scheduler = Scheduler()
    scheduler.every(0.002, None)
    for source in ticks(0.002), scheduler:
        async for firing in source:
            assert trio.current_time() >= firing.due
            break
        assert open_timers() == []


async def test_waits_go_on_without_descriptors():
    start = trio.current_time()
    with no_descriptors_left():
        await anext(ticks(0.005))
        await SystemClocks().wait_for_step(start + 0.01)
    assert trio.current_time() >= start + 0.01


async def test_virtual_time_touches_no_descriptor(autojump_clock, monkeypatch):
    monkeypatch.delattr(precise, "TimerFd")
    await sleep_until(86400)
    with trio.move_on_after(5):
        await anext(watch_skew())
    assert trio.current_time() == 86405
