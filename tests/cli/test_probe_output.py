import json
import re
import sys

import pytest

from chatterd_trio.cli.commands import probe
from chatterd_trio.timing.probe import percentile

WAITS = ["nanosleep", "timerfd", "trio_sleep", "ticks"]


def test_the_v3_line():
    line = re.fullmatch(
        r"clockprobe: CLOCK_MONOTONIC res=\d+ns"
        r" nanosleep\(1ms\) actual=(\d+)us timerfd\(1ms\) actual=(\d+)us",
        probe.run(None, False),
    )
    assert min(map(int, line.groups())) >= 1000


def test_json(monkeypatch):
    monkeypatch.setattr(probe, "_DEFAULT_SAMPLES", 5)
    report = json.loads(probe.run(None, True))
    assert list(report) == WAITS
    for figures in report.values():
        assert 0 <= figures["p50_us"] <= figures["p99_us"] <= figures["max_us"]


@pytest.mark.parametrize("terminal", [False, True])
def test_text_counts_every_sample_and_progress_needs_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr(probe, "_DEFAULT_SAMPLES", 5)
    monkeypatch.setattr(probe, "_ROUND", 4)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    clocks, *histograms = probe.run(7, False).split("\n\n")
    assert len(re.findall(r"\w+ +\d+ns +\d+ns", clocks)) == 4
    for name, histogram in zip(WAITS, histograms, strict=True):
        assert histogram.startswith(f"{name}(1ms) late by p50=")
        assert sum(map(int, re.findall(r"us +(\d+)", histogram))) == 7
    progress = "\rclockprobe: 0/7\rclockprobe: 4/7\r\x1b[K"
    assert capsys.readouterr() == ("", progress if terminal else "")


def test_percentiles_are_nearest_rank():
    assert [percentile(range(1, 201), percent) for percent in (50, 99, 100)] == [100, 198, 200]
    assert percentile([5], 50) == 5
