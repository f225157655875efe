"""From followed files to synced files, on a real disk. Every run compares the bytes delivered."""

import collections
import filecmp
import os
import statistics
import subprocess
import time

from . import harness
from .harness import spawn
from .pipes import block_of_lines

PIPE = subprocess.PIPE
PROBE, GREETING = "probe.log", b"probe\n"
TAG = 4  # the first bytes of a line, which are those of its file's name


def _size(path):
    return path.stat().st_size if path.exists() else 0


def _await_size(path, size):
    harness.until(lambda: _size(path) >= size, f"{size} bytes in {path}")


def _linked(start, folder, files):
    """Start a shipper and see a line through, so that start-up is not timed."""
    for name in ("logs", "out"):
        (folder / name).mkdir()
    (folder / "logs" / PROBE).write_bytes(GREETING)
    shipper = start(folder, files + 1)
    _await_size(shipper.output_of(PROBE), len(GREETING))
    return shipper


def _stage(folder, files, count, size):
    """Whole files on disk, which a rename will put in the watched place."""
    (staged := folder / "staged").mkdir()
    paths = [staged / f"{number:0{TAG}}.log" for number in range(files)]
    for path in paths:
        tag = path.name[:TAG].encode()
        lines = [tag + line for line in block_of_lines(size - TAG, "")[:count]]
        blocks, rest = divmod(count, len(lines))
        with path.open("wb") as file:
            file.writelines([b"".join(lines)] * blocks + lines[:rest])
    os.sync()
    return paths


def _ship(shipper, folder, staged):
    """Seconds until all is at the far end."""
    sizes = collections.Counter({shipper.output_of(PROBE): len(GREETING)})
    for path in staged:
        sizes[shipper.output_of(path.name)] += _size(path)
    start = time.monotonic()
    for path in staged:
        path.rename(folder / "logs" / path.name)
    for output, size in sizes.items():
        _await_size(output, size)
    return time.monotonic() - start


def _check(folder):
    """Files may be interleaved in an output, but each must be whole and in order."""
    delivered = collections.defaultdict(bytearray)
    for output in (folder / "out").iterdir():
        with output.open("rb") as file:
            for line in file:
                delivered[line[:TAG]] += line
    sent = {path.name[:TAG].encode(): path.read_bytes() for path in (folder / "logs").iterdir()}
    assert delivered == sent, "the bytes delivered are not those sent"


def lines_a_second(start, count, *, size=64, files=1):
    folder = harness.disk_folder()
    staged = _stage(folder, files, count, size)
    shipper = _linked(start, folder, files)
    seconds = _ship(shipper, folder, staged)
    _check(folder)
    return {
        "M lines/s": count * files / seconds / 1e6,
        "MB sender": harness.memory(shipper.sender, "VmHWM") / 1e6,
        "MB receiver": harness.memory(shipper.receiver, "VmHWM") / 1e6,
    }


def line_latency(start):
    """Milliseconds from appending a lone line until it can be read at the far end."""
    folder = harness.disk_folder()
    os.sync()
    output = _linked(start, folder, 0).output_of(PROBE)
    times = []
    with (folder / "logs" / PROBE).open("ab", buffering=0) as log:
        for line in block_of_lines(64 - TAG, "")[:100]:
            time.sleep(0.05)
            began = time.monotonic()
            log.write(GREETING[:TAG] + line)
            harness.until(lambda: _size(output) >= log.tell(), "a lone line", period=0.00005)
            times.append(time.monotonic() - began)
    _check(folder)
    return statistics.median(times) * 1000


def _share_of_a_core(process, seconds):
    began, before = time.monotonic(), harness.cpu_seconds(process)
    time.sleep(seconds)
    return (harness.cpu_seconds(process) - before) / (time.monotonic() - began)


def idle_cost(start, files=1000, seconds=10):
    """The sender's percentage of a core, once it has shipped a line from each file."""
    folder = harness.disk_folder()
    staged = _stage(folder, files, 1, 64)
    shipper = _linked(start, folder, files)
    _ship(shipper, folder, staged)
    # rsyslog goes on working through the renames for seconds after the last line has arrived.
    harness.until(lambda: _share_of_a_core(shipper.sender, 2) < 0.1, "the sender to settle")
    share = _share_of_a_core(shipper.sender, seconds)
    _check(folder)
    return share * 100


def _spooler(port, state, *options, **streams):
    """A connector, and the seconds that it took to begin dialling."""
    # The limit is out of the way, so that all of the input is taken.
    command = harness.connect(port, "--raw", "--state", state, "--spool-bytes", 2 << 30, *options)
    began = time.monotonic()
    process = spawn(*command, stderr=PIPE, **streams)
    assert any(b"connecting to" in line for line in process.stderr), "it never dialled"
    return process, time.monotonic() - began


def start_up_with_a_spool():
    """Seconds that 1 GiB, left by an earlier run and still in the page cache, adds."""
    folder, port = harness.disk_folder(), harness.free_port()
    source, state, output = folder / "in", folder / "full", folder / "out"
    with source.open("wb") as file:
        file.writelines([b"".join(block_of_lines(64, ""))] * 256)
    with source.open("rb") as file:
        earlier, _ = _spooler(port, state, stdin=file)
        harness.until(lambda: os.lseek(file.fileno(), 0, os.SEEK_CUR) == 1 << 30, "a full spool")
    time.sleep(1)  # what was read last has yet to be spooled
    earlier.terminate()
    earlier.wait()
    os.sync()
    fresh, when_empty = _spooler(port, folder / "empty", "-n")
    fresh.kill()
    _, when_full = _spooler(port, state, "-n")
    harness.serve(port, harness.listen(port, "--raw", "--output", output))
    _await_size(output, 1 << 30)
    assert filecmp.cmp(source, output, shallow=False), "the bytes delivered are not those sent"
    return when_full - when_empty
