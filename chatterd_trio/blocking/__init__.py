"""The same links for threaded and asyncio programs, through anyio's blocking portal.

The link runs in a Trio thread of its own, so heartbeats go on while the caller is busy. A call into
that thread costs as much as hundreds of messages, so messages cross in batches both ways.
"""

from .block import connect, listen
from .endpoint import BlockingConnector, BlockingEndpoint, BlockingListener

__all__ = ["BlockingConnector", "BlockingEndpoint", "BlockingListener", "connect", "listen"]
