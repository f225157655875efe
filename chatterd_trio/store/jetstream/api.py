"""A request to JetStream, and what its answer means."""

import asyncio
import json
import time
from collections.abc import Container
from typing import Any, Final

import nats.errors
from nats.aio.client import Client

from ..errors import NatsError

NAME_IN_USE: Final = 10058
NO_STREAM: Final = 10059
NO_MESSAGE: Final = 10037
# The second is for a cluster that has an earlier write to that subject under way.
WRONG_LAST: Final = (10071, 10164)
_SLOWEST_BYTES_A_SECOND: Final = 128 << 10
_NEVER: Final = 86400

Answer = dict[str, Any]


class RefusalError(ConnectionError):
    """JetStream has answered with an error."""

    def __init__(self, error: Answer) -> None:
        super().__init__(f"JetStream says: {error.get('description')}")
        self.code = error.get("err_code")


class NobodyError(ConnectionError):
    """No server takes that request."""


class Api:
    def __init__(self, client: Client, timeout: float) -> None:
        self.client = client
        self.timeout = timeout
        self._bytes_under_way = 0

    async def wait_for_queues(self) -> None:
        """Until all that was on its way in either direction has arrived. Raises ConnectionError.

        Only then does silence mean anything: on a slow path, an answer waits behind megabytes.
        """
        patience = self.timeout + self._bytes_under_way / _SLOWEST_BYTES_A_SECOND
        pong = asyncio.ensure_future(self.client.flush(_NEVER))
        try:
            while not pong.done():
                before = self._bytes_received
                await asyncio.wait([pong], timeout=patience)
                if not pong.done() and self._bytes_received == before:
                    raise ConnectionError("it does not answer")
            pong.result()
        finally:
            pong.cancel()

    @property
    def _bytes_received(self) -> int:
        """nats-py counts only whole messages, and one may take longer than our patience."""
        return self.client.stats["in_bytes"] + len(self.client._ps.buf)

    async def call(self, what: str, body: Answer, *, none_for: Container[int] = ()) -> Any:
        return await self.ask(f"$JS.API.{what}", json.dumps(body).encode(), None, none_for)

    async def ask(
        self, subject: str, data: bytes, headers: dict[str, str] | None, none_for: Container[int]
    ) -> Any:
        """Raises ConnectionError, but gives None for the error codes in `none_for`."""
        self._bytes_under_way += len(data)
        request = asyncio.ensure_future(self.client.request(subject, data, _NEVER, headers=headers))
        try:
            while not (await asyncio.wait([request], timeout=self.timeout))[0]:
                since = time.monotonic()
                await self.wait_for_queues()
                if not request.done() and time.monotonic() - since < self.timeout / 2:
                    raise ConnectionError("JetStream does not answer")
            answer = json.loads(request.result().data)
        except nats.errors.NoRespondersError:
            raise NobodyError("JetStream is not available") from None
        except ValueError:
            raise NatsError(f"something other than JetStream answers on {subject}") from None
        finally:
            request.cancel()
            self._bytes_under_way -= len(data)
        if error := answer.get("error"):
            if error.get("err_code") in none_for:
                return None
            raise RefusalError(error)
        return answer
