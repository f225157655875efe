"""A machine whose process can be killed, or lose its power, at any step of its work on disk."""

import contextlib
import contextvars
import errno
import itertools
import math
import os
import tempfile
from pathlib import Path
from unittest import mock

import trio

from chatterd_trio import StateError
from chatterd_trio.files import appending
from chatterd_trio.store.database import Database

_host = contextvars.ContextVar("host", default=None)


@contextlib.contextmanager
def disks():
    """Gives a scratch folder, and makes each host's commits and appends steps that can kill it."""
    commit, write = Database.commit, appending._write

    def mortal_commit(database, changes):
        _step()
        commit(database, changes)
        _step()

    def mortal_write(fd, buffers, size):
        _step()
        data, rng = b"".join(buffers), _host.get().rng
        try:
            _step()
        except OSError:  # within the write, or with it in the cache and no power
            kept = rng.choice([len(data), rng.randint(0, len(data))])
            os.write(fd, data[:kept] + bytes(rng.choice([0, 0, len(data) - kept])))
            raise
        write(fd, buffers, size)
        _step()

    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        mock.patch.object(Database, "commit", mortal_commit),
        mock.patch.object(appending, "_write", mortal_write),
    ):
        yield Path(folder)


def _step():
    if (host := _host.get()) is not None:
        host.steps += 1
        if host.steps >= host.dies_at:
            host.died_at_a_step |= host.dies_at > 0
            host.kill()
            raise OSError(errno.EIO, "dead")


class Host:
    def __init__(self, rng):
        self.rng = rng
        self.steps = 0
        self.died_at_a_step = False
        self.dies_at = math.inf
        self._scope = trio.CancelScope()

    def kill(self):
        self.dies_at = 0
        self._scope.cancel()

    def some_deaths(self):
        """After so many steps or seconds."""
        rng = self.rng
        ways = [(rng.randint(3, 40), 20), (math.inf, rng.choice([0.003, 0.06, 0.12, 0.9, 6]))]
        return [rng.choice(ways) for _ in range(rng.randrange(4))]

    async def run(self, process, deaths):
        """Start it again after each death. The last life has no end."""
        _host.set(self)
        for steps, seconds in itertools.chain(deaths, [(math.inf, math.inf)]):
            self.steps, self.dies_at = 0, steps
            async with trio.open_nursery() as nursery:
                self._scope = nursery.cancel_scope
                nursery.start_soon(self._live, process)
                await trio.sleep(seconds)
                self.kill()
            await trio.sleep(self.rng.choice([0, 0.5, 5]))

    async def _live(self, process):
        try:
            await process()
        except StateError:
            if self.dies_at:  # or it died while it was opening its state
                raise
