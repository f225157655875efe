"""Numbered lines are shipped under TLS, while both ends are killed and all files are rotated.

It fails unless each source's output is exact, and then leaves its folder to be looked at.
"""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import harness

from .ends import End, scratch
from .logs import Log, begin, drain

SOURCES = 5


def start_ends(folder):
    port, common = harness.free_port(), ["--raw", "--key", harness.key_file()]
    redial = ["--fast-redial", "--backoff-ms", 10, "--max-backoff-ms", 50]
    commands = {
        "collector": harness.listen(port, *common, "--output", "out/{peer}/{source}"),
        "shipper": harness.connect(port, *common, *redial, "--follow", "logs/*.log"),
    }
    return [End(folder, role, command) for role, command in commands.items()]


def soak(folder, seconds):
    (folder / "logs").mkdir()
    logs = [Log(folder, f"app{number}.log") for number in range(SOURCES)]
    ends = start_ends(folder)
    begin(logs)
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


with scratch() as folder:
    soak(folder, int(sys.argv[1]))
