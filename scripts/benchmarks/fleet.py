"""What a fleet costs: an idle metered link, and looking at many peers."""

import re
import subprocess
import time
import urllib.request

from . import harness
from .harness import SCRATCH, result, spawn
from .links import crowd

IP_AND_TCP = 52
MONTH = 30 * 86400


def _ip_bytes(port):
    """Of the one connection to that port, both ways, by the kernel's count."""
    words = ["ss", "-tin", "state", "established", f"( dport = :{port} )"]
    text = spawn(*words, stdout=subprocess.PIPE, text=True).stdout.read()
    count = {key: int(value) for key, value in re.findall(r"(\w+):(\d+) ", text)}
    segments = count["segs_out"] + count["segs_in"]
    return count["bytes_sent"] + count["bytes_received"] + IP_AND_TCP * segments


def idle_month(*options):
    """Megabytes, from a minute under TLS."""
    port, key = harness.free_port(), ["--key", harness.key_file()]
    harness.serve(port, harness.listen(port, *key))
    spawn(*harness.connect(port, *key, *options))
    time.sleep(5)
    before = _ip_bytes(port)
    time.sleep(60)
    return (_ip_bytes(port) - before) * MONTH / 60 / 1e6


def status_of_ten_thousand():
    """Idle, and then with `status` asked again and again."""
    port, metrics = harness.free_port(), f"127.0.0.1:{harness.free_port()}"
    with (SCRATCH / "log").open("wb") as stderr:
        harness.serve(port, harness.listen(port, "--raw", "--metrics", metrics), stderr=stderr)
    result(crowd(port, 10_000))
    time.sleep(5)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def lateness():
        with opener.open(f"http://{metrics}/metrics") as answer:
            return 1000 * float(
                re.search(rb"\nchatterd_event_loop_lag_seconds (.*)", answer.read())[1]
            )

    def worst_lateness(is_done):
        seen = []
        while not is_done():
            seen.append(lateness())
            time.sleep(0.05)
        return max(seen)

    start = time.monotonic()
    alone, times, beside = worst_lateness(lambda: time.monotonic() > start + 5), [], 0
    for _ in range(5):
        start, status = time.monotonic(), spawn(harness.CHATTERD, "status", metrics)
        beside = max(beside, worst_lateness(lambda status=status: status.poll() is not None))
        times.append(time.monotonic() - start)
        assert status.returncode == 0
    return {
        "s for the table": sorted(times)[2],
        "ms of worst lateness": beside,
        "ms without": alone,
    }
