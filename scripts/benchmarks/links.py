"""The library's speed, and what many links cost."""

import signal
import subprocess
import sys
import time
from pathlib import Path

from . import harness
from .crowd import allow_descriptors
from .harness import SCRATCH, program, result, spawn

PIPE = subprocess.PIPE
MODULES = {
    "zmq": ["zmq"],
    "ws": ["websockets", "uvloop"],
    "trio_ws": ["trio_websocket"],
    "aio": ["uvloop"],
    "dealer": ["zmq", "uvloop"],
}


def _pair(kind, server, client, *arguments, both=False):
    harness.needs(*MODULES.get(kind, ()))
    port = harness.free_port()
    serving = program(f"{kind}_{server}", port, *arguments * both)
    return (
        harness.serve(port, serving, stdout=PIPE),
        spawn(*program(f"{kind}_{client}", port, *arguments), stdout=PIPE),
    )


def messages_a_second(kind, count, *, size=64, senders=1, batches=False):
    return result(
        _pair(kind, "take", "give", count // senders, size, senders, int(batches), both=True)[0]
    )


def round_trip(kind, size):
    return result(_pair(kind, "echo", "ask", 8000, size)[1])


def requests(kind, count, size, flying):
    if kind != "nats":
        return result(_pair(kind, "answer", "call", count, size, flying)[1])
    harness.needs("nats", "uvloop")
    port = harness.free_port()
    harness.serve(port, ["nats-server", "-a", "127.0.0.1", "-p", port])
    result(spawn(*program("nats_answer", port), stdout=PIPE))
    return result(spawn(*program("nats_call", port, count, size, flying), stdout=PIPE))


def taken_a_second(kind, way, count, size):
    port = harness.free_port()
    taker = harness.serve(port, program(f"{kind}_drain", port, count, size, way), stdout=PIPE)
    spawn(*program("trio_give", port, count, size, 1, 1))
    return result(taker)


def records_a_second(kind, count, size):
    port, out = harness.free_port(), SCRATCH / "log"
    collector = harness.listen(port, "--raw") if kind == "link" else program("socket_collect", port)
    with out.open("wb") as stdout:
        harness.serve(port, collector, stdout=stdout)
    rate = result(spawn(*program(f"{kind}_log", port, count, size), stdout=PIPE))
    assert kind != "link" or out.stat().st_size == count * (size + 1)
    return rate


def deliveries_a_second(kind, count):
    return result(_pair(kind, "room", "members", count, 100)[1])


def crowd(port, count, key=""):
    return spawn(sys.executable, "-m", "benchmarks.crowd", port, count, key, stdout=PIPE)


def idle_cost(kind, count, *, tls=False):
    """The server's, with one frame each way on each link in each second."""
    allow_descriptors()
    port, key = harness.free_port(), harness.key_file() if tls else ""
    if kind == "ws":
        harness.needs(*MODULES[kind])
        server = harness.serve(port, program("ws_idle", port, key))
    else:
        server = harness.serve(port, harness.listen(port, *["--key", key] * tls))
    time.sleep(0.3)
    empty = harness.memory(server)
    clients = (
        spawn(*program("ws_crowd", port, count, key), stdout=PIPE)
        if kind == "ws"
        else crowd(port, count, key)
    )
    assert result(clients) == count
    time.sleep(3)
    before, start = harness.cpu_seconds(server), time.monotonic()
    time.sleep(5)
    cpu = (harness.cpu_seconds(server) - before) / (time.monotonic() - start)
    assert len(list(Path(f"/proc/{server.pid}/fd").iterdir())) > count, "links were dropped"
    return {
        "µs a link-second": cpu / count * 1e6,
        "KiB a link": (harness.memory(server) - empty) / count / 1024,
    }


def ten_thousand():
    """Idle, then all redialling at once, then beside a peer that sends as fast as it can."""
    port, log = harness.free_port(), SCRATCH / "log"
    with log.open("wb") as stderr:
        harness.serve(port, harness.listen(port, "--raw"), stderr=stderr)
    members = crowd(port, 10_000)
    result(members)
    time.sleep(6)
    start = time.monotonic()
    members.send_signal(signal.SIGUSR1)
    result(members)
    harness.until(lambda: log.read_text().count("linked with") >= 20_000, "the redials")
    relinked = time.monotonic() - start
    spawn(*harness.connect(port, "--raw"), stdin=spawn("yes", "x" * 63, stdout=PIPE).stdout)
    time.sleep(8)
    members.send_signal(signal.SIGUSR2)
    return {
        "dropped": result(members),
        "s of longest silence": result(members),
        "s until all are back": relinked,
    }
