"""Followed files, forwarded streams, a room and requests, on the same links under TLS.

One device's path keeps cutting, and the other's is slow. All three processes are paused throughout.
They are also killed in the first half, so that the second shows whether anything piles up.
"""

import contextlib
import random
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import harness, tunnel_target

from .ends import End, footprint, scratch
from .logs import Log, begin, drain

PATHS = {"B": ["--cut-after", 1_000_000], "C": ["--delay-ms", 40, "--rate", 500_000]}


class Soak:
    def __init__(self, folder, seconds):
        self._folder = folder
        self._rng = random.Random(1)
        self._killed_at = 0
        self.echoes = {"whole": 0, "reset by a kill": 0}
        (folder / "logs").mkdir()
        self.logs = [Log(folder, f"{name}{n}.log", name) for name in PATHS for n in range(2)]
        port, target = harness.free_port(), harness.free_port()
        harness.serve(target, [sys.executable, "-m", tunnel_target.__name__, target])
        self._tunnels = {name: harness.free_port() for name in PATHS}
        self.ends = [self._start("A", port, target)] + [
            self._start(name, harness.relay(port, *path), self._tunnels[name])
            for name, path in PATHS.items()
        ]
        begin(self.logs)
        (folder / "begun").touch()
        self._start_at, self._seconds = time.monotonic(), seconds

    def _start(self, name, *ports):
        command = [sys.executable, "-m", "soaks.whole_programs", name, harness.key_file(), *ports]
        return End(self._folder, name, command)

    @property
    def _share(self):
        return (time.monotonic() - self._start_at) / self._seconds

    def run(self):
        with ThreadPoolExecutor(16) as pool:
            jobs = [
                pool.submit(log.write_until, self._start_at + self._seconds) for log in self.logs
            ]
            jobs += [pool.submit(self._keep_echoing, port) for port in self._tunnels.values()]
            self._make_trouble()
            for job in jobs:
                job.result()
        (self._folder / "quiet").touch()
        drain(self.logs)

    def _make_trouble(self):
        rng, reported = self._rng, 0
        while self._share < 1:
            time.sleep(rng.uniform(0.5, 5))
            assert all(each.process.poll() is None for each in self.ends), "one has exited"
            if self._share >= reported + 0.1:
                reported += 0.1
                sizes = (f"{e.role} {footprint(e.process)}, {e.state_size()}" for e in self.ends)
                print(f"{reported:4.0%}:", "; ".join(sizes), flush=True)
            end = rng.choice(self.ends)
            if self._share < 0.5 and rng.random() < 0.6:
                self._killed_at = float("inf")
                end.stop(signal.SIGKILL)
                end.kills[signal.SIGKILL] += 1
                end.start()
                self._killed_at = time.monotonic()
            else:
                end.process.send_signal(signal.SIGSTOP)
                time.sleep(rng.choice([0.1, 1, 4]))
                end.process.send_signal(signal.SIGCONT)

    def _keep_echoing(self, port):
        rng = random.Random(port)
        while self._share < 1:
            start = time.monotonic()
            try:
                with socket.create_connection(("127.0.0.1", port), harness.PATIENCE) as sock:
                    sock.sendall(tunnel_target.ECHO)
                    for _ in range(rng.randint(1, 8)):
                        sock.sendall(data := rng.randbytes(rng.choice([10, 3000, 40_000])))
                        assert _read(sock, len(data)) == data
                self.echoes["whole"] += 1
            except ConnectionError:
                # A device learns of the hub's restart only when it next links.
                assert self._killed_at > start - 10, "a connection was reset without a kill"
                self.echoes["reset by a kill"] += 1
            time.sleep(0.05)

    def lines(self, name):
        with contextlib.suppress(FileNotFoundError):
            return (self._folder / name).read_text().splitlines()
        return []


def _read(sock, size):
    data = b""
    while len(data) < size:
        data += (more := sock.recv(size - len(data)))
        assert more, "a connection ended cleanly before its end"
    return data


def check_room(said, heard):
    """A handler has no record of what it has dealt with, so it may go back behind a restart."""
    assert said == [f"said {number}" for number in range(len(said))]
    expected, may_go_back = 0, False
    for line in heard:
        if line == "restart":
            may_go_back = True
            continue
        number = int(line.split()[1])
        assert number == expected or (may_go_back and number < expected), (line, expected)
        expected, may_go_back = number + 1, False
    assert expected == len(said)


def check(soak):
    assert not [difference for log in soak.logs if (difference := log.first_difference())]
    for speaker, hearer in ("BC", "CB"):
        check_room(soak.lines(f"out/{speaker}/stdin"), soak.lines(f"{hearer}.heard"))
    answered = set(soak.lines("A.answered"))  # first, since the asking goes on
    asked = soak.lines("B.asked") + soak.lines("C.asked")
    for name in PATHS:
        assert len(set(own := soak.lines(f"{name}.asked"))) == len(own), "a request ran twice"
    assert answered <= set(asked)
    for end in soak.ends:
        assert not any(word in end.log.read_text() for word in ("Traceback", "Gap(")), end.log
        print(f"{end.role}: {end.kills[signal.SIGKILL]} kills")
    print(
        f"{sum(log.lines for log in soak.logs):,} lines of files,",
        f"{sum(len(soak.lines(f'out/{name}/stdin')) for name in PATHS):,} of talk;",
        f"{len(answered):,} requests answered,",
        f"{len(soak.lines('A.unanswered'))} refused or cut short; connections: {soak.echoes}",
    )


with scratch() as folder:
    soak = Soak(folder, int(sys.argv[1]))
    soak.run()
    check(soak)
