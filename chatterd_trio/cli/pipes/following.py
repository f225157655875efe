"""`--follow`: lines come from files, in place of stdin."""

from typing import Final

import trio

from ... import Endpoint
from ...files import Follower, open_follower
from ..text.stderr import Stderr

_BLOCKED_POLL: Final = 0.5


async def follow(patterns: list[str], endpoint: Endpoint, stderr: Stderr) -> None:
    async with open_follower(patterns, endpoint.spool) as follower, trio.open_nursery() as nursery:
        nursery.start_soon(_report_blockages, follower, stderr)
        async for notice in follower:
            stderr.say(f"{notice.path} {notice.text}")


async def _report_blockages(follower: Follower, stderr: Stderr) -> None:
    """A slow link keeps the spool nearly full for long, and that is one blockage."""
    while True:
        while not follower.is_blocked:  # noqa: ASYNC110
            await trio.sleep(_BLOCKED_POLL)
        stderr.say("the spool is full: files are read only as fast as lines are confirmed")
        free_polls = 0
        while free_polls < 2:
            await trio.sleep(_BLOCKED_POLL)
            free_polls = 0 if follower.is_blocked else free_polls + 1
        stderr.say("the spool has room again")
