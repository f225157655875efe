"""The same links for threaded programs, through anyio's blocking portal.

The link runs in a Trio thread of its own, so heartbeats go on while the caller is busy. Callers
never run the core themselves, since a signal handler may raise anywhere in them. A hop between the
threads costs as much as hundreds of messages, so messages cross in batches both ways.

block               opening and closing, with or without a `with`
endpoint, stream    what users call
crossing, asking    a call into the Trio thread, and a request
staging, fetching   messages on their way there, and events on their way back
workers             the threads that run a handler
"""

from .block import connect, listen
from .endpoint import BlockingConnector, BlockingEndpoint, BlockingListener
from .stream import BlockingStream

__all__ = [
    "BlockingConnector",
    "BlockingEndpoint",
    "BlockingListener",
    "BlockingStream",
    "connect",
    "listen",
]
