"""The real timerfd on the real clock. Only lower bounds are asserted on time."""

import errno
import math
import os
import time

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from chatterd_trio.timing import Clock, ClockWasSet, SystemClocks, TimerFd, sleep_until, timerfd

TIMER_CLOCKS = [Clock.MONOTONIC, Clock.BOOTTIME, Clock.REALTIME]


def failing_with(code):
    def fail(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.fixture
def timer():
    with TimerFd() as timer:
        yield timer


async def stays_silent(timer):
    with trio.move_on_after(0.01) as scope:
        await timer.wait()
    return scope.cancelled_caught


def test_clock_ids_and_readings_are_the_kernels():
    clocks = SystemClocks()
    for clock, clock_id in {
        Clock.MONOTONIC: time.CLOCK_MONOTONIC,
        Clock.BOOTTIME: time.CLOCK_BOOTTIME,
        Clock.BOOTTIME_ALARM: time.CLOCK_BOOTTIME,
        Clock.REALTIME: time.CLOCK_REALTIME,
        Clock.REALTIME_ALARM: time.CLOCK_REALTIME,
        Clock.PROCESS_CPU: time.CLOCK_PROCESS_CPUTIME_ID,
    }.items():
        assert time.clock_gettime(clock_id) <= clocks.read(clock) <= time.clock_gettime(clock_id)
        assert clocks.resolution(clock) == time.clock_getres(clock_id)


def test_descriptor_is_non_blocking_and_close_on_exec(timer):
    assert not os.get_blocking(timer.fileno())
    assert not os.get_inheritable(timer.fileno())


@pytest.mark.parametrize("clock", TIMER_CLOCKS)
@pytest.mark.parametrize("absolute", [False, True])
async def test_one_shot_is_never_early(clock, absolute):
    with TimerFd(clock) as timer:
        deadline = time.clock_gettime(clock) + 0.005
        if absolute:
            timer.arm_at(deadline, cancel_on_set=clock is Clock.REALTIME)
        else:
            timer.arm(0.005)
        assert await timer.wait() == 1
        assert time.clock_gettime(clock) >= deadline
        assert timer.time_left() == 0


@pytest.mark.parametrize("arm", [TimerFd.arm, TimerFd.arm_at])
@pytest.mark.parametrize("seconds", [0, 1e-12, -5, -math.inf])
async def test_zero_and_past_fire_instead_of_disarming(timer, arm, seconds):
    arm(timer, seconds)
    with trio.fail_after(5):
        assert await timer.wait() == 1


async def test_wait_counts_expirations(timer):
    timer.arm_at(time.monotonic() - 1, interval=100)
    assert await timer.wait() == 1
    assert 90 < timer.time_left() <= 99
    start = time.monotonic()
    timer.arm(0.001, interval=0.001)
    await trio.sleep(0.011)
    assert 10 <= await timer.wait() <= (time.monotonic() - start) * 1000


async def test_rearm_and_disarm_drop_unread_expirations(timer):
    for silence in timer.disarm, lambda: timer.arm(math.inf):
        timer.arm(0)
        await trio.lowlevel.wait_readable(timer)
        silence()
        assert await stays_silent(timer)


async def test_rearming_reaches_a_waiting_task(timer):
    timer.arm(3600)
    with trio.fail_after(5):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(timer.wait)
            await wait_all_tasks_blocked()
            timer.arm(0)
    assert timer.time_left() == 0


async def test_cancelled_wait_consumes_nothing(timer):
    timer.arm(0)
    with trio.CancelScope() as scope:
        scope.cancel()
        await timer.wait()
    assert scope.cancelled_caught
    assert await timer.wait() == 1


async def test_closing_fails_the_waiter_and_later_calls(timer, nursery):
    async def close():
        await wait_all_tasks_blocked()
        timer.close()

    nursery.start_soon(close)
    with pytest.raises(trio.ClosedResourceError):
        await timer.wait()
    for call in timer.disarm, timer.time_left, timer.fileno, lambda: timer.arm(1):
        with pytest.raises(trio.ClosedResourceError):
            call()


def test_bad_values(timer):
    with pytest.raises(ValueError, match="NaN"):
        timer.arm(math.nan)
    with pytest.raises(ValueError, match="interval"):
        timer.arm(1, interval=0)
    with pytest.raises(ValueError, match="realtime"):
        timer.arm_at(1, cancel_on_set=True)
    with pytest.raises(ValueError, match="PROCESS_CPU"):
        TimerFd(Clock.PROCESS_CPU)


@pytest.mark.parametrize("clock", [Clock.REALTIME_ALARM, Clock.BOOTTIME_ALARM])
def test_alarm_clocks_name_the_missing_capability(clock, monkeypatch):
    monkeypatch.setattr(timerfd, "timerfd_create", failing_with(errno.EPERM))
    with pytest.raises(PermissionError, match=f"{clock.name} needs the CAP_WAKE_ALARM"):
        TimerFd(clock)


async def test_ecanceled_has_a_name_and_ends_a_wait_for_a_step(monkeypatch):
    # Only setting the machine's clock makes the kernel say this, so the error is injected.
    with TimerFd(Clock.REALTIME) as timer:
        timer.arm_at(0, cancel_on_set=True)
        monkeypatch.setattr(timer._file, "read", failing_with(errno.ECANCELED))
        with pytest.raises(ClockWasSet):
            await timer.wait()
        monkeypatch.setattr(timerfd, "timerfd_settime_ns", failing_with(errno.ECANCELED))
        with pytest.raises(ClockWasSet):
            timer.arm_at(0, cancel_on_set=True)
    with trio.fail_after(5):
        await sleep_until(math.inf, wake_on_step=True)
