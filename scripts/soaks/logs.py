"""Numbered lines in files that are rotated, at both ends."""

import itertools
import random
import time
from pathlib import Path

from benchmarks import harness

MIN_GENERATIONS = 3


class Output:
    """The collector's file for one source, and the pieces that it was rotated into."""

    def __init__(self, path):
        self.path = path
        self.pieces = []

    def rotate(self):
        if self.path.exists():
            self.pieces.append(self.path.rename(f"{self.path}.{len(self.pieces)}"))

    def files(self):
        return self.pieces + ([self.path] if self.path.exists() else [])

    def size(self):
        return sum(path.stat().st_size for path in self.files())

    def lines(self):
        for path in self.files():
            with path.open("rb") as file:
                yield from file


class Log:
    """A followed file, with the program that writes it and the one that rotates it."""

    def __init__(self, folder, name, sender="B"):
        self.path, self.output = folder / "logs" / name, Output(folder / "out" / sender / name)
        self.lines = self.size = self.rotations = 0
        self._rng = random.Random(name)
        self._ends = []  # how much had been written by the end of each generation, oldest first
        self.path.touch()

    def line(self, number):
        return b"%s %d %s\n" % (self.path.name.encode(), number, b"x" * (number * 37 % 101))

    def write_until(self, deadline):
        rng = self._rng
        while time.monotonic() < deadline:
            with self.path.open("ab", buffering=0) as file:
                self._write(file, rng.randint(0, 150))
                self._rotate()
                self._write(file, rng.randint(0, 3))  # a writer hears of a rotation late
            self._ends.append(self.size)
            if rng.random() < 0.2:
                self.output.rotate()

    def _write(self, file, bursts):
        for _ in range(bursts):
            count = self._rng.randint(1, 100)
            data = b"".join(map(self.line, range(self.lines, self.lines + count)))
            cut = self._rng.randrange(len(data))  # a buffered writer stops in mid-line
            for part in (data[:cut], data[cut:]):
                file.write(part)
                time.sleep(0.005)
            self.lines += count
            self.size += len(data)

    def _rotate(self):
        delivered = self.output.size()
        while len(self._ends) > MIN_GENERATIONS and self._ends[0] <= delivered:
            self._generation(len(self._ends)).unlink()
            del self._ends[0]
        for age in range(len(self._ends), -1, -1):
            self._generation(age).rename(self._generation(age + 1))
        self.path.touch()
        self.rotations += 1

    def _generation(self, age):
        return Path(f"{self.path}.{age}") if age else self.path

    def first_difference(self):
        pairs = itertools.zip_longest(map(self.line, range(self.lines)), self.output.lines())
        return next((f"wrote {ours}, found {got}" for ours, got in pairs if ours != got), None)


def drain(logs):
    """Lines that never come are left for the comparison to name."""
    deadline = time.monotonic() + harness.PATIENCE
    while time.monotonic() < deadline and any(log.output.size() < log.size for log in logs):
        time.sleep(0.1)
    time.sleep(3)  # for any line that comes twice


def begin(logs):
    """What was rotated away before the shipper first saw a file is not its to send."""
    for log in logs:
        log.size, log.lines = log.path.write_bytes(log.line(0)), 1
    harness.until(lambda: all(log.output.size() for log in logs), "the first lines")
