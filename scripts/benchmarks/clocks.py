"""Timers, and the moments of a run: its start, and a peer's death."""

import random
import socket
import statistics
import subprocess
import sys
import time

import trio

from chatterd_trio.timing import Scheduler, ticks

from . import harness

PERIOD = 0.0023


def lateness(precise):
    async def main():
        late = []
        ticker, start = ticks(PERIOD), trio.current_time()
        for number in range(1, 400):
            due = (await anext(ticker)).due if precise else start + number * PERIOD
            if not precise:
                await trio.sleep_until(due)
            late.append(trio.current_time() - due)
        return statistics.median(late) * 1e6

    return trio.run(main)


def many_deadlines(scheduled):
    """CPU seconds for 100,000 deadlines within one second."""
    delays = [random.random() for _ in range(100_000)]
    fired = []

    async def with_a_scheduler():
        scheduler = Scheduler()
        for delay in delays:
            scheduler.after(delay, delay)
        while scheduler:
            fired.append((await anext(scheduler)).value)

    async def one(delay):
        await trio.sleep(delay)
        fired.append(delay)

    async def with_tasks():
        async with trio.open_nursery() as nursery:
            for delay in delays:
                nursery.start_soon(one, delay)

    start = time.process_time()
    trio.run(with_a_scheduler if scheduled else with_tasks)
    elapsed = time.process_time() - start
    assert sorted(fired) == sorted(delays)
    return elapsed


def start_up(ours):
    """Milliseconds to the daemon's first line, or to the end of `import trio`."""
    command = harness.listen(0) if ours else [sys.executable, "-c", "import trio"]
    times = []
    for _ in range(9):
        start = time.perf_counter()
        process = harness.spawn(*command, stdout=subprocess.PIPE)
        process.stdout.readline() if ours else process.wait()
        times.append(time.perf_counter() - start)
        process.kill()
        process.wait()
    return statistics.median(times) * 1000


def death_after_the_deadline():
    """Milliseconds, to the line on stdout."""
    port = harness.free_port()
    out = harness.serve(port, harness.listen(port), stdout=subprocess.PIPE).stdout
    with socket.create_connection(("127.0.0.1", port)) as sock:
        time.sleep(0.2)
        start = time.perf_counter()
        sock.sendall(b"CH\1\1\0\1B")
        while b"timed out" not in out.readline():
            pass
        return (time.perf_counter() - start - 3) * 1000
