"""The processes of a soak, and its folder."""

import contextlib
import random
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import harness


def footprint(process):
    descriptors = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
    return f"{harness.memory(process) / 1e6:.1f} MB, {descriptors} descriptors"


class End:
    """Its state directory and its log are named for its role."""

    def __init__(self, folder, role, command):
        self.role, self.state, self.log = role, folder / role, folder / f"{role}.err"
        self.kills = {signal.SIGKILL: 0, signal.SIGTERM: 0}
        self._command = list(map(str, [*command, "--state", self.state]))
        self.start()
        harness.CLEANUP.callback(self.stop, signal.SIGKILL)

    def start(self):
        # Not harness.spawn, whose stack the threads would share.
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self.log.parent, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def stop(self, how):
        self.process.send_signal(how)
        self.process.wait(harness.PATIENCE)

    def restart_until(self, deadline):
        rng = random.Random(self.role)
        while time.monotonic() < deadline:
            time.sleep(rng.uniform(0.05, 2))
            assert self.process.poll() is None, f"the {self.role} exited by itself"
            self.stop(how := signal.SIGTERM if rng.random() < 0.15 else signal.SIGKILL)
            self.kills[how] += 1
            self.start()

    def state_size(self):
        size = sum(path.stat().st_size for path in self.state.rglob("*") if path.is_file())
        return f"{size / 1e6:.2f} MB of state"

    def summary(self):
        kills = ", ".join(f"{count} {how.name}" for how, count in self.kills.items())
        links = self.log.read_bytes().count(b"linked")
        return f"{self.role}: {kills}, {links} links; {self.state_size()}"


@contextlib.contextmanager
def scratch():
    """It is left to be looked at if the soak fails."""
    folder = Path(tempfile.mkdtemp(prefix="chatterd-soak-", dir="/var/tmp"))
    print(f"working in {folder}", flush=True)
    with harness.CLEANUP:
        yield folder
    shutil.rmtree(folder)
    print("every output is exact")
