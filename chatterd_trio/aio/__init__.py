"""The same endpoints for asyncio. Only the way into the block differs.

Trio runs as a guest of the loop, in the loop's own thread. So nothing crosses between threads, and
a cancellation is as exact as it is on Trio.

block   `connect` and `listen`
guest   the one Trio run that a thread's blocks share
host    the waits and tasks of the API, on asyncio
"""

from trio import BusyResourceError, ClosedResourceError, EndOfChannel, WouldBlock

from .block import connect, listen, peek

__all__ = [
    "BusyResourceError",
    "ClosedResourceError",
    "EndOfChannel",
    "WouldBlock",
    "connect",
    "listen",
    "peek",
]
