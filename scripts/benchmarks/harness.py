"""Processes, ports and scratch files. All that a run starts is ended with it."""

import atexit
import contextlib
import functools
import importlib.util
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLEANUP = contextlib.ExitStack()
CHATTERD = str(Path(sys.executable).with_name("chatterd-trio"))
PATIENCE = 120

SCRATCH = Path(tempfile.mkdtemp(prefix="chatterd-bench-", dir="/dev/shm"))  # no disk in the way
atexit.register(shutil.rmtree, SCRATCH)


class Missing(Exception):
    """A peer is not installed."""


def needs(*modules):
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Missing(module)


def disk_folder():
    """For work that syncs, which costs nothing in SCRATCH."""
    folder = tempfile.TemporaryDirectory(prefix="chatterd-bench-", dir="/var/tmp")
    return Path(CLEANUP.enter_context(folder))


def spawn(*command, **streams):
    if shutil.which(command[0]) is None:
        raise Missing(command[0])
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    process = subprocess.Popen(list(map(str, command)), **quiet | streams)
    CLEANUP.enter_context(process)
    CLEANUP.callback(process.kill)
    return process


def program(name, *arguments):
    """The command that runs a function of programs/."""
    return [sys.executable, "-m", "benchmarks.programs", name, *arguments]


def listen(port, *options):
    return [CHATTERD, "listen", "--name", "A", "--addr", f"127.0.0.1:{port}", "-n", *options]


def connect(port, *options):
    return [CHATTERD, "connect", "--name", "B", "--peer", f"A@127.0.0.1:{port}", *options]


def relay(port, *options):
    script = Path(__file__).parents[1] / "relay.py"
    return int(
        spawn(sys.executable, script, port, *options, stdout=subprocess.PIPE).stdout.readline()
    )


@functools.cache
def key_file():
    subprocess.run([CHATTERD, "keygen", SCRATCH / "key"], check=True, capture_output=True)
    return SCRATCH / "key"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def until(condition, what, period=0.002):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(period)


def serve(port, command, **streams):
    """Start a server, and wait until it listens, without connecting to it."""
    process = spawn(*command, **streams)
    listening = f":{port:04X} 00000000:0000 0A"
    until(lambda: listening in Path("/proc/net/tcp").read_text(), f"{command} listening")
    return process


def memory(process, field="VmRSS"):
    return (
        int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        << 10
    )


def cpu_seconds(process):
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def result(process):
    """The number that a program prints."""
    return float(process.stdout.readline())
