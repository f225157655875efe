"""Numbered lines cross a cutting relay under TLS, while the ends are paused and visitors send too.

It prints memory and descriptors as it goes, and fails unless the output is exact.
"""

import itertools
import random
import signal
import subprocess
import sys
import threading
import time

from benchmarks import harness
from benchmarks.harness import spawn

from .ends import footprint

PIPE = subprocess.PIPE


def line(number):
    return b"main %058d\n" % number


def feed(pipe, until, sent):
    with pipe:
        while time.monotonic() < until:
            pipe.write(b"".join(map(line, range(sent[0], sent[0] + 5000))))
            sent[0] += 5000
            time.sleep(0.02)


def check(pipe, got):
    for text in pipe:
        if text == line(got["main"]):
            got["main"] += 1
        else:
            got["visitors" if text == b"visitor\n" else "wrong"] += 1


def visit(port, key, rng):
    """Returns how many lines it had confirmed. Some visitors are killed instead."""
    visitor = subprocess.Popen(
        list(map(str, harness.connect(port, "--raw", "--exit-on-eof", *key))),
        stdin=PIPE,
        stderr=PIPE,
    )
    with visitor:
        if rng.random() < 0.3:
            while b"linked" not in visitor.stderr.readline():
                pass
            visitor.kill()
            return 0
        visitor.communicate(b"visitor\n" * 1000)
    assert visitor.returncode == 0
    return 1000


def main(seconds):
    rng, port, key = random.Random(1), harness.free_port(), ["--key", harness.key_file()]
    receiver = harness.serve(port, harness.listen(port, "--raw", *key), stdout=PIPE)
    dialled = harness.relay(port, "--cut-after", 20_000_000)
    sender = spawn(
        *harness.connect(dialled, "--raw", "--exit-on-eof", "--fast-redial", *key), stdin=PIPE
    )
    start, sent, visited = time.monotonic(), [0], 0
    got = dict.fromkeys(["main", "visitors", "wrong"], 0)
    threading.Thread(target=feed, args=(sender.stdin, start + seconds, sent), daemon=True).start()
    checker = threading.Thread(target=check, args=(receiver.stdout, got), daemon=True)
    checker.start()
    reports = itertools.count(start + seconds / 10, seconds / 10)
    report_at = next(reports)
    while time.monotonic() < start + seconds - 6:
        visited += visit(port, key, rng)
        if rng.random() < 0.1:
            paused = rng.choice([sender, receiver])
            paused.send_signal(signal.SIGSTOP)
            time.sleep(rng.uniform(0.1, 5))
            paused.send_signal(signal.SIGCONT)
        if time.monotonic() >= report_at:
            report_at = next(reports)
            print(
                f"{time.monotonic() - start:4.0f} s:",
                f"listener {footprint(receiver)}; connector {footprint(sender)}",
                flush=True,
            )
    assert sender.wait(60) == 0
    receiver.terminate()
    checker.join()
    print(got)
    assert got == {"main": sent[0], "visitors": visited, "wrong": 0}


with harness.CLEANUP:
    main(int(sys.argv[1]))
