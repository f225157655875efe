"""The real clocks."""

import time

import trio

from .clocks import Clock
from .precise import sleep_until

# The kernel cannot announce a step to a process that is out of descriptors, nor one that
# libfaketime made up. Looking this often, in seconds, finds those too.
STEP_POLL = 1.0


class SystemClocks:
    """The `Clocks` of the running kernel."""

    def read(self, clock: Clock) -> float:
        """That clock's time."""
        # The _ALARM ids themselves are unreadable on a machine with no hardware clock.
        return time.clock_gettime(clock.base)

    def resolution(self, clock: Clock) -> float:
        """That clock's smallest step."""
        return time.clock_getres(clock.base)

    async def wait_for_step(self, deadline: float) -> None:
        """Wait until the wall clock may have been set."""
        await sleep_until(min(deadline, trio.current_time() + STEP_POLL), wake_on_step=True)
