"""Numbered lines are shipped under TLS, while both ends are killed and all files are rotated.

It fails unless each source's output is exact, and then leaves its folder to be looked at.
"""

import itertools
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import harness

SOURCES = 5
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

    def __init__(self, folder, name):
        self.path, self.output = folder / "logs" / name, Output(folder / "out" / "B" / name)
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


class End:
    """The shipper or the collector. Its state directory and its log are named for its role."""

    def __init__(self, folder, role, command):
        self.role, self.state, self.log = role, folder / role, folder / f"{role}.err"
        self.kills = {signal.SIGKILL: 0, signal.SIGTERM: 0}
        self._command = list(map(str, [*command, "--state", self.state]))
        self._start()
        harness.CLEANUP.callback(self.stop, signal.SIGKILL)

    def _start(self):
        # Not harness.spawn, whose stack the threads would share.
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self.log.parent, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def stop(self, how):
        self.process.send_signal(how)
        self.process.wait(harness.PATIENCE)

    def restart_until(self, deadline):
        rng = random.Random(self.role)
        while time.monotonic() < deadline:
            time.sleep(rng.uniform(0.05, 2))
            assert self.process.poll() is None, f"the {self.role} exited by itself"
            self.stop(how := signal.SIGTERM if rng.random() < 0.15 else signal.SIGKILL)
            self.kills[how] += 1
            self._start()

    def summary(self):
        kills = ", ".join(f"{count} {how.name}" for how, count in self.kills.items())
        size = sum(path.stat().st_size for path in self.state.rglob("*") if path.is_file())
        links = self.log.read_bytes().count(b"linked")
        return f"{self.role}: {kills}, {links} links; {size / 1e6:.2f} MB of state"


def start_ends(folder):
    port, common = harness.free_port(), ["--raw", "--key", harness.key_file()]
    redial = ["--fast-redial", "--backoff-ms", 10, "--max-backoff-ms", 50]
    commands = {
        "collector": harness.listen(port, *common, "--output", "out/{peer}/{source}"),
        "shipper": harness.connect(port, *common, *redial, "--follow", "logs/*.log"),
    }
    return [End(folder, role, command) for role, command in commands.items()]


def drain(logs):
    """Lines that never come are left for the comparison to name."""
    deadline = time.monotonic() + harness.PATIENCE
    while time.monotonic() < deadline and any(log.output.size() < log.size for log in logs):
        time.sleep(0.1)
    time.sleep(3)  # for any line that comes twice


def soak(folder, seconds):
    (folder / "logs").mkdir()
    logs = [Log(folder, f"app{number}.log") for number in range(SOURCES)]
    ends = start_ends(folder)
    # What was rotated away before the shipper first saw a file is not its to send.
    for log in logs:
        log.size, log.lines = log.path.write_bytes(log.line(0)), 1
    harness.until(lambda: all(log.output.size() for log in logs), "the first lines")
    jobs = [log.write_until for log in logs] + [end.restart_until for end in ends]
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda job: job(deadline), jobs))
    drain(logs)
    for end in ends:
        end.stop(signal.SIGTERM)
        print(end.summary())
    print(
        f"{sum(log.lines for log in logs):,} lines,",
        f"{sum(log.rotations for log in logs)} rotations of the sources,",
        f"{sum(len(log.output.pieces) for log in logs)} of the outputs",
    )
    wrong = [difference for log in logs if (difference := log.first_difference())]
    wrong += [f"a traceback in {end.log}" for end in ends if b"Traceback" in end.log.read_bytes()]
    assert not wrong, "\n".join(wrong)


def main(seconds):
    folder = Path(tempfile.mkdtemp(prefix="chatterd-soak-", dir="/var/tmp"))
    print(f"working in {folder}", flush=True)
    with harness.CLEANUP:
        soak(folder, seconds)
    shutil.rmtree(folder)
    print("every output is exact")


main(int(sys.argv[1]))
