"""The real command, on real sockets. Waits here poll for a condition; none measures speed."""

import contextlib
import http.client
import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import wire

COMMAND = [sys.executable, "-m", "chatterd_trio"]
RELAY = Path(__file__).parents[1] / "scripts/relay.py"
QUICK = [
    "--heartbeat-ms",
    "50",
    "--timeout-ms",
    "600",
    "--backoff-ms",
    "20",
    "--max-backoff-ms",
    "100",
]
METRICS = ["--metrics", "127.0.0.1:0"]
PATIENCE = 20
_port_turns = itertools.count(os.getpid())


def eventually(condition, explain=lambda: "", patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"it never happened: {explain()}"
        time.sleep(0.01)
    return result


def run(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    options = {"stdin": subprocess.DEVNULL, "text": True, "timeout": PATIENCE} | options
    return subprocess.run(command, capture_output=True, **options)


class Daemon:
    """Its stdout and stderr go to files, unless the caller says otherwise."""

    def __init__(self, stem, arguments, *, before=(), command=COMMAND, env=None, **streams):
        self.out_path, self.err_path = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self.out_path.open("wb") as out, self.err_path.open("wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err} | streams
            command = [*before, *command, *map(str, arguments)]
            self.process = subprocess.Popen(
                command, env=os.environ | (env or {}), bufsize=0, **streams
            )

    @property
    def out(self):
        return self.out_path.read_text(errors="replace")

    @property
    def err(self):
        return self.err_path.read_text()

    def says(self, pattern, times=1):
        def search():
            found = re.findall(pattern, self.err + self.out, re.MULTILINE)
            return len(found) >= times and found

        return eventually(search, lambda: f"{pattern} in {self.err}{self.out[-2000:]}")[-1]

    @property
    def address(self):
        return self.says(r'(?:listening on |"listening".*"address": ")(\S+:\d+)')

    def wait(self):
        status = self.process.wait(PATIENCE)
        assert "Traceback" not in self.err
        return status

    def stop(self):
        self.process.terminate()
        return self.wait()

    def peak_memory(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return int(re.search(r"VmHWM:\s+(\d+)", status.read())[1]) << 10


def metrics_address(daemon):
    return daemon.says(r"metrics at http://(\S+)/metrics")


def fetch(daemon, path, method="GET"):
    connection = http.client.HTTPConnection(metrics_address(daemon), timeout=PATIENCE)
    try:
        connection.request(method, path)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()
    finally:
        connection.close()


def free_ports(count):
    """Not among those that the kernel hands out, so that none is taken while its server is down."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    ports = []
    while len(ports) < count:
        port = 10_000 + 500 * worker + next(_port_turns) % 500
        with socket.socket() as sock, contextlib.suppress(OSError):
            sock.bind(("127.0.0.1", port))
            ports.append(port)
    return ports


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {programs}")


def dial(address):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host.strip("[]"), int(port)), PATIENCE)


def address_of(server):
    return f"127.0.0.1:{server.getsockname()[1]}"


class PlainPeer:
    """A v3 peer that pings and reads in threads of its own."""

    def __init__(self, sock, name="P"):
        self.socket = sock
        self.frames = []
        self.closed = threading.Event()
        self._sending = threading.Lock()
        self.send(wire.join(name))
        for job in (self._read, self._ping):
            threading.Thread(target=job, daemon=True).start()

    def send(self, data):
        with self._sending:
            self.socket.sendall(data)

    def _read(self):
        buffer = bytearray()
        with contextlib.suppress(OSError):
            while data := self.socket.recv(1 << 16):
                buffer += data
                self.frames += wire.pop_frames(buffer)
        self.closed.set()

    def _ping(self):
        with contextlib.suppress(OSError):
            while not self.closed.wait(0.05):
                self.send(wire.ping())

    def payloads(self, kind):
        return [payload for each, payload in self.frames if each == kind]
