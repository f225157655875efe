"""From one process's stdin to another's stdout. Every run compares the bytes delivered."""

import base64
import functools
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import time
import zlib

from . import harness
from .harness import SCRATCH, program, spawn

PIPE = subprocess.PIPE
PREFIX = b"chatterd: A message from B: "
RUSSIAN = "привет мир, как у тебя сегодня дела и что нового на работе"
LOG = "an access log"
MIXED = "Grüße aus Köln, привет мир, 日本語のテキスト 😀 مرحبا — €"


@functools.cache
def block_of_lines(size, wide):
    """About 4 MB of different lines, each `size` bytes with its LF. `wide` has their words."""
    rng = random.Random(size)

    clock = itertools.count(1_800_000_000_000, 7)

    def line():
        if wide is LOG:
            when = time.strftime("%dT%H:%M:%S", time.gmtime(next(clock) // 1000))
            what = rng.choice(["users", "orders", "items", "carts"]), rng.randrange(10_000)
            code = rng.choice([200] * 9 + [404])
            text = f"2027-01-{when} 10.0.0.{rng.randrange(64)} GET /api/{what[0]}/{what[1]} {code}"
            return f"{text} {rng.randrange(99)}ms".encode().ljust(size - 1)[: size - 1]
        if not wide:
            return base64.b64encode(rng.randbytes(size))[: size - 1]
        text = " ".join(rng.choices(wide.split(), k=size)).encode()[: size - 1]
        return text.decode(errors="ignore").encode().ljust(size - 1)

    return [line() + b"\n" for _ in range(max((4 << 20) // size, 1))]


def raw(*options, **path):
    return ours("--raw", *options, **path)


def _through(port, delay_ms=0, rate=0):
    options = ["--delay-ms", delay_ms] + ["--rate", rate] * bool(rate)
    return harness.relay(port, *options) if delay_ms or rate else port


def ours(*options, **path):
    def ends(port, count):
        flags = [harness.key_file() if option == "KEY" else option for option in options]
        dialled = _through(port, **path)
        return harness.listen(port, "--once", *flags), harness.connect(
            dialled, "--exit-on-eof", *flags
        )

    return ends


def stored(*options):
    def ends(port, count):
        return [[*end, "--state", harness.disk_folder()] for end in raw(*options)(port, count)]

    return ends


def socat(port, count, **path):
    dialled = _through(port, **path)
    base = ["socat", "-u", "-b", 262144]
    return (
        [*base, f"TCP4-LISTEN:{port},bind=127.0.0.1", "STDOUT"],
        [*base, "STDIN", f"TCP4:127.0.0.1:{dialled},nodelay"],
    )


def socat_and_zstd(port, count, **path):
    if shutil.which("zstd") is None:
        raise harness.Missing("zstd")
    receive, send = (" ".join(map(str, each)) for each in socat(port, count, **path))
    return ["sh", "-c", f"{receive} | zstd -d"], ["sh", "-c", f"zstd -1 | {send}"]


def python_peer(name, *modules):
    def ends(port, count):
        harness.needs(*modules)
        return program(f"{name}_to_stdout", port, count), program(f"{name}_from_stdin", port)

    return ends


def plain_frames(port, count):
    """Its stdin is ready-made frames."""
    sender = [
        "socat",
        "-t",
        60,
        "-b",
        262144,
        "STDIN!!OPEN:/dev/null",
        f"TCP4:127.0.0.1:{port},shut-none",
    ]
    return harness.listen(port), sender


def nats(port, count):
    harness.needs("nats", "uvloop")
    harness.serve(port, ["nats-server", "-a", "127.0.0.1", "-p", port])
    return program("nats_to_stdout", port, count), program("nats_from_stdin", port)


def mosquitto(port, count):
    settings = f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
    (SCRATCH / "conf").write_text(settings + "max_queued_messages 0\nmax_inflight_messages 1000\n")
    harness.serve(port, ["mosquitto", "-c", SCRATCH / "conf"])
    common = ["-h", "127.0.0.1", "-p", port, "-t", "t", "-q", 1]
    return ["mosquitto_sub", *common, "-C", count], ["mosquitto_pub", *common, "-M", 1000, "-l"]


nats.has_broker = mosquitto.has_broker = True


def _start_receiver(ends, port, command, **streams):
    if getattr(ends, "has_broker", False):
        process = spawn(*command, **streams)
        time.sleep(1)  # a broker keeps nothing for a subscriber who is not there yet
        return process
    return harness.serve(port, command, **streams)


def lines_a_second(ends, megabytes, *, size=64, wide="", form="raw", piped=False):
    """In millions, from the first bytes on stdout to the last, so without start-up."""
    lines = block_of_lines(size, wide)
    blocks = max(round(megabytes / 4), 1)
    count, expected = len(lines) * blocks, b"".join(lines)
    source, sink = SCRATCH / "in", SCRATCH / "out"
    source.touch()
    with source.open("r+b") as file:
        if ends is plain_frames:
            file.write(b"CH\1\1\0\1B")
            header = b"CH\1\2" + (size - 1).to_bytes(2)
            file.writelines([b"".join(header + line[:-1] for line in lines)] * blocks)
        else:
            file.writelines([expected] * blocks)
        file.truncate()
    port = harness.free_port()
    receive, send = ends(port, count)
    size_out = {"raw": 0, "text": len(PREFIX), "json": 150}[form] * count + len(expected) * blocks
    stdin, stdout = harness.CLEANUP.enter_context(source.open("rb")), _blank(sink, size_out)
    receiver = _start_receiver(ends, port, receive, stdout=PIPE if piped else stdout)
    if piped:
        receiver = spawn("cat", stdin=receiver.stdout, stdout=stdout)
    spawn(*send, stdin=spawn("cat", stdin=stdin, stdout=PIPE).stdout if piped else stdin)
    seen = {}

    def is_done():
        ended = receiver.poll() is not None
        seen.setdefault(written := stdout.tell(), time.monotonic())
        return ended or written >= size_out

    harness.until(is_done, "the transfer")
    first, last = min(written for written in seen if written > 1000), max(seen)
    end = min(at for written, at in seen.items() if written > last - 1000)
    time.sleep(0.1)  # status lines count towards the size, so a little may be to come
    _check(sink, stdout.tell(), form, expected, blocks)
    return count * (1 - first / last) / (end - seen[first]) / 1e6


def _blank(path, size):
    """Zeros to be written over. A virtual machine's first touch of a page would swamp the rest."""
    path.touch()
    file = harness.CLEANUP.enter_context(path.open("r+b", buffering=0))
    file.writelines([bytes(1 << 20)] * ((size >> 20) + 1))
    file.seek(0)
    return file


def _check(sink, size, form, block, blocks):
    expected = delivered = 0
    for _ in range(blocks):
        expected = zlib.crc32(block, expected)
    with sink.open("rb") as file:
        while left := size - file.tell():
            data = file.read(min(left, 1 << 22))
            if form != "raw":
                lines = (data + file.readline(size - file.tell())).splitlines(keepends=True)
                if form == "text":
                    data = b"".join(
                        line[len(PREFIX) :] for line in lines if line.startswith(PREFIX)
                    )
                else:
                    events = json.loads(b"[%s]" % b",".join(lines))
                    data = "".join(
                        f"{event['text']}\n" for event in events if "text" in event
                    ).encode()
            delivered = zlib.crc32(data, delivered)
    assert delivered == expected, "the bytes delivered are not those sent"


def line_latency(ends):
    """Microseconds for a lone line from a pipe to the far pipe."""
    port = harness.free_port()
    receive, send = ends(port, 0)
    out = _start_receiver(ends, port, receive, stdout=PIPE).stdout.fileno()
    into = spawn(*send, stdin=PIPE).stdin.fileno()
    times = []
    for line in block_of_lines(64, "")[:1500]:
        start = time.perf_counter()
        os.write(into, line)
        assert os.read(out, 1000) == line
        times.append(time.perf_counter() - start)
        time.sleep(0.0005)
    return statistics.median(times[100:]) * 1e6


def memory_behind_a_blocked_stdout(line):
    """Peak MB of both ends, with 2 GB on stdin."""
    port = harness.free_port()
    receiver = harness.serve(port, harness.listen(port, "--raw"), stdout=PIPE)
    source = spawn(*(["yes", line] if line else ["cat", "/dev/zero"]), stdout=PIPE)
    limited = spawn("head", "-c", 2 << 30, stdin=source.stdout, stdout=PIPE)
    sender = spawn(*harness.connect(port, "--raw"), stdin=limited.stdout)
    time.sleep(2)
    left = 2 << 30
    while left >= 1 << 20:
        left -= len(os.read(receiver.stdout.fileno(), 1 << 20))
    peaks = [harness.memory(process, "VmHWM") / 1e6 for process in (sender, receiver)]
    return dict(zip(["MB sender", "MB receiver"], peaks, strict=True))


def recovery_beyond_the_backoff():
    """Milliseconds from a reset until data flows again, less the backoff delay."""
    port = harness.free_port()
    logs = SCRATCH / "a.json", SCRATCH / "b.json"
    with logs[0].open("wb") as a_log, logs[1].open("wb") as b_log:
        harness.serve(port, harness.listen(port, "--json"), stdout=a_log)
        dialled = harness.relay(port, "--cut-after", 20_000)
        options = "--json", "--fast-redial", "--exit-on-eof", "--backoff-ms", 50
        sender = spawn(*harness.connect(dialled, *options), stdin=PIPE, stdout=b_log, bufsize=0)
    lines = block_of_lines(64, "")[:3000]
    for line in lines:
        sender.stdin.write(line)
        time.sleep(0.001)
    sender.stdin.close()
    sender.wait()
    heard, said = ([json.loads(line) for line in log.read_text().splitlines()] for log in logs)
    messages = [event for event in heard if event["event"] == "message"]
    assert [f"{event['text']}\n".encode() for event in messages] == lines
    dials = [e["mono"] + e["delay_ms"] / 1000 for e in said if e["event"] == "reconnecting"]
    gaps = [min(m["mono"] for m in messages if m["mono"] > dial) - dial for dial in dials[:-1]]
    return statistics.median(gaps) * 1000
