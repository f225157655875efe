import glob
import math
import os
import subprocess
import sys

import pytest
import trio

from chatterd_trio.testing.clocks import FakeClocks
from chatterd_trio.timing import Clock, Suspended, WallStepped, watch_skew


@pytest.fixture
def clocks():
    return FakeClocks()


async def reports_within(seconds, watcher):
    reports = []
    with trio.move_on_after(seconds):
        async for change in watcher:
            reports.append((change, trio.current_time()))
    return reports


async def test_steps_and_suspends_are_told_apart_at_once(clocks, nursery, autojump_clock):
    async def disturb():
        await trio.sleep_until(0.25)
        clocks.step_wall(120)
        await trio.sleep_until(0.5)
        clocks.suspend(30.1)
        await trio.sleep_until(0.75)
        clocks.step_wall(-60)
        clocks.suspend(60)

    nursery.start_soon(disturb)
    assert await reports_within(5, watch_skew(clocks=clocks)) == [
        (WallStepped(120), 0.25),
        (Suspended(30.1), 0.5),
        (Suspended(60), 0.75),
        (WallStepped(-60), 0.75),
    ]


async def test_a_step_while_nobody_waits_is_kept(clocks, autojump_clock):
    watcher = watch_skew(clocks=clocks, threshold=0.1)
    clocks.step_wall(-0.1)
    assert await reports_within(5, watcher) == [(WallStepped(-0.1), 0)]


async def test_unannounced_slew_is_ignored_and_a_step_found_within_a_second(autojump_clock):
    class Drifting(FakeClocks):
        def read(self, clock):
            now = trio.current_time()
            error = now * 500e-6 + (10 if now > 1000.5 else 0)
            return super().read(clock) + (error if clock is Clock.REALTIME else 0)

    reports = await reports_within(1005, watch_skew(clocks=Drifting()))
    assert reports == [(WallStepped(10.0005), 1001)]


@pytest.mark.parametrize("nth_read", range(1, 13))
@pytest.mark.parametrize("suspended", [False, True])
async def test_a_pause_between_reads_is_no_step(nth_read, suspended, autojump_clock):
    class Interrupted(FakeClocks):
        reads = 0

        def read(self, clock):
            self.reads += 1
            if self.reads == nth_read:
                (self.suspend if suspended else autojump_clock.jump)(3)
            return super().read(clock)

    reports = await reports_within(10, watch_skew(clocks=Interrupted()))
    after_the_first_look = nth_read > 4
    expected = [Suspended(3)] if suspended and after_the_first_look else []
    assert [change for change, _ in reports] == expected


def test_bad_values():
    with pytest.raises(ValueError, match="threshold"):
        watch_skew(threshold=math.nan)
    with pytest.raises(ValueError, match="finite"):
        FakeClocks().step_wall(math.nan)
    with pytest.raises(ValueError, match="zero or more"):
        FakeClocks().suspend(-1)


UNDER_FAKETIME = """
import os, trio
from datetime import UTC, datetime, timedelta
from chatterd_trio.timing import Scheduler, skew, system, watch_skew

skew.STEP_POLL = system.STEP_POLL = 0.05

class Passes(trio.abc.Instrument):
    count = 0
    def before_io_wait(self, timeout):
        self.count += 1

async def step(offset):
    await trio.sleep(0.12)
    os.environ["FAKETIME"] = offset

async def main():
    watcher, scheduler = watch_skew(), Scheduler()
    async with trio.open_nursery() as nursery:
        for offset in "+1d", "-1d":
            nursery.start_soon(step, offset)
            print(round((await anext(watcher)).seconds))
        scheduler.at(datetime.now(UTC) + timedelta(hours=1), "alarm")
        nursery.start_soon(step, "+0")
        print((await anext(scheduler)).value)

trio.run(main, instruments=[passes := Passes()])
print("spun" if passes.count > 100 else "slept")
"""


def test_real_clocks_under_libfaketime():
    libraries = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    if not libraries:
        pytest.skip("libfaketime is not installed")
    faked = {"FAKETIME": "+0", "FAKETIME_NO_CACHE": "1", "DONT_FAKE_MONOTONIC": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", UNDER_FAKETIME],
        env={**os.environ, **faked, "LD_PRELOAD": libraries[0]},
        text=True,
        timeout=30,
    )
    assert output.split() == ["86400", "-172800", "alarm", "slept"]
