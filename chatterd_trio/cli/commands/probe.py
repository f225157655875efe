"""The `clockprobe` command."""

import json
import sys
from bisect import bisect_right
from collections import Counter

import trio

from chatterd_trio.timing import Clock, SystemClocks
from chatterd_trio.timing.probe import WAIT, WAITS, percentile, read_cost

_DEFAULT_SAMPLES = 200
_ROUND = 100  # samples of one wait before the next has its turn, so all meet the same load
_PERCENTILES = {"p50_us": 50, "p99_us": 99, "max_us": 100}
_BUCKET_EDGES_US = (50, 100, 200, 500, 1000, 2000)
_BAR_WIDTH = 40


def run(samples: int | None, as_json: bool) -> str:
    """Measure, and return the text for stdout, without a final newline."""
    if samples is None and not as_json:
        return trio.run(_v3_line)
    lateness = trio.run(_measure_us, samples or _DEFAULT_SAMPLES)
    if as_json:
        return json.dumps({name: _summary(ordered) for name, ordered in lateness.items()})
    return "\n\n".join([_clock_table(), *(_histogram(*wait) for wait in lateness.items())])


async def _v3_line() -> str:
    resolution = SystemClocks().resolution(Clock.MONOTONIC)
    line = f"clockprobe: CLOCK_MONOTONIC res={resolution * 1e9:.0f}ns"
    for name in "nanosleep", "timerfd":
        [late] = await WAITS[name](1)
        line += f" {name}({WAIT * 1e3:g}ms) actual={(WAIT + late) * 1e6:.0f}us"
    return line


async def _measure_us(samples: int) -> dict[str, list[float]]:
    lateness: dict[str, list[float]] = {name: [] for name in WAITS}
    show_progress = samples > _DEFAULT_SAMPLES and sys.stderr.isatty()
    try:
        for done in range(0, samples, _ROUND):
            if show_progress:
                print(f"\rclockprobe: {done}/{samples}", end="", file=sys.stderr, flush=True)
            for name, measure in WAITS.items():
                lateness[name] += await measure(min(_ROUND, samples - done))
    finally:
        if show_progress:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    return {name: sorted(late * 1e6 for late in series) for name, series in lateness.items()}


def _summary(ordered: list[float]) -> dict[str, float]:
    return {key: round(percentile(ordered, percent), 1) for key, percent in _PERCENTILES.items()}


def _clock_table() -> str:
    lines = [f"{'clock':<12}{'resolution':>12}{'read cost':>12}"]
    for clock in Clock.MONOTONIC, Clock.BOOTTIME, Clock.REALTIME, Clock.PROCESS_CPU:
        resolution, cost = SystemClocks().resolution(clock), read_cost(clock)
        lines.append(f"{clock.name:<12}{resolution * 1e9:>10.0f}ns{cost * 1e9:>10.0f}ns")
    return "\n".join(lines)


def _histogram(name: str, ordered: list[float]) -> str:
    figures = (f"{key.removesuffix('_us')}={us:.0f}us" for key, us in _summary(ordered).items())
    lines = [f"{name}({WAIT * 1e3:g}ms) late by {' '.join(figures)}"]
    labels = [*(f"< {edge}us" for edge in _BUCKET_EDGES_US), f">= {_BUCKET_EDGES_US[-1]}us"]
    counts = Counter(bisect_right(_BUCKET_EDGES_US, late) for late in ordered)
    for bucket in range(min(counts), max(counts) + 1):
        bar = "#" * round(_BAR_WIDTH * counts[bucket] / len(ordered))
        lines.append(f"{labels[bucket]:>12} {counts[bucket]:>7} {bar}".rstrip())
    return "\n".join(lines)
