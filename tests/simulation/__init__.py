"""Random fault schedules against the delivery promise. A seed decides everything."""

import contextlib
import random

import trio
import trio.testing

from . import messages, requests, shared_room, stored, streams
from .world import World

STORIES = [
    *messages.STORIES,
    *stored.STORIES,
    *streams.STORIES,
    *requests.STORIES,
    *shared_room.STORIES,
]


def simulate(seed, story=None):
    """Raises if the promise is broken, or if the transfer never ends."""
    rng = random.Random(seed)
    story = story or rng.choice(STORIES)

    async def main():
        with trio.fail_after(20_000):
            await story(World(rng))

    with _seeded_scheduler(seed):
        trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))


@contextlib.contextmanager
def _seeded_scheduler(seed):
    core = trio._core._run  # the switch that pytest-trio uses for Hypothesis
    before, core._ALLOW_DETERMINISTIC_SCHEDULING = core._ALLOW_DETERMINISTIC_SCHEDULING, True
    core._r.seed(seed)
    try:
        yield
    finally:
        core._ALLOW_DETERMINISTIC_SCHEDULING = before
