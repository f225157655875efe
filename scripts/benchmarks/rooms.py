"""Rooms in each store, and what several listeners on NATS cost."""

import os
import subprocess
import time

from . import harness
from .harness import program, result, spawn

PIPE = subprocess.PIPE


def jetstream():
    port = harness.free_port()
    store = ["-js", "-sd", harness.disk_folder()]
    harness.serve(port, ["nats-server", "-a", "127.0.0.1", "-p", port, *store])
    harness.needs("nats")
    return port


def _options(store):
    if store == "nats":
        return ["--nats", f"nats://127.0.0.1:{jetstream()}"]
    return ["--state", harness.disk_folder()] if store == "disk" else []


def _listener(options):
    port = harness.free_port()
    return port, harness.serve(port, harness.listen(port, "--relay", "--raw", *options))


def two_listeners(port, count):
    """The ends of a pipe: see pipes.py."""
    options = _options("nats")
    near, far = _listener(options)[0], _listener(options)[0]
    hearer = harness.connect(far, "--raw", "-n", "--name", "C")
    return hearer, harness.connect(near, "--raw", "--exit-on-eof")


def nats_py(port, count):
    harness.needs("uvloop")
    server = jetstream()
    return program("nats_to_stdout", server, count), program("jetstream_from_stdin", server)


two_listeners.has_broker = nats_py.has_broker = True


def messages_a_second(kind, count, size):
    """In millions, in batches, from a member through JetStream to its listener's own program."""
    port, env = harness.free_port(), os.environ | {"BENCH_NATS": _options("nats")[1]}
    work = port, count, size, 1, 1
    taker = harness.serve(port, program(f"{kind}_take", *work), stdout=PIPE, env=env)
    spawn(*program(f"{kind}_give", *work))
    return result(taker)


def _audience(port, count, members):
    audience = spawn(*program("trio_audience", port, count, members), stdout=PIPE)
    result(audience)
    return audience


def deliveries_a_second(store, count, *, one_by_one=False):
    """In millions, to 100 members that take batches."""
    port, _ = _listener(_options(store))
    audience = _audience(port, count, 100)
    if one_by_one:
        spawn(*program("trio_speakers", port, count, 1, 0))
    else:
        spawn(*program("trio_give", port, count, 64, 1, 1))
    return result(audience)


def confirmations_a_second(store, speakers=200):
    """Of guests that each wait for one line's confirmation before they say the next."""
    port, _ = _listener(_options(store))
    return result(spawn(*program("trio_speakers", port, 100, speakers, 0), stdout=PIPE))


def cpu_by_members(near, far):
    """Of two listeners with so many members, while 50 lines a second are said at a third."""
    options, count = _options("nats"), 400
    listeners = {"near": _listener(options), "far": _listener(options)}
    audiences = [
        _audience(port, count, members)
        for (port, _), members in zip(listeners.values(), (near, far), strict=True)
    ]
    port, _ = _listener(options)
    spawn(*program("trio_speakers", port, count, 1, 20))
    time.sleep(2)
    start, before = time.monotonic(), [harness.cpu_seconds(each) for _, each in listeners.values()]
    time.sleep(5)
    shares = {
        f"% of a core, {name}": 100
        * (harness.cpu_seconds(each) - used)
        / (time.monotonic() - start)
        for (name, (_, each)), used in zip(listeners.items(), before, strict=True)
    }
    assert all(map(result, audiences))
    return shares
