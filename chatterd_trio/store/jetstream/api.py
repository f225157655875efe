"""A request to JetStream, and what its answer means."""

import asyncio
import json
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
_SLOWEST_BYTES_A_SECOND: Final = 1 << 20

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
        self._timeout = timeout
        self._bytes_under_way = 0

    @property
    def patience(self) -> float:
        """An answer may have to wait behind all that we are writing."""
        return self._timeout + self._bytes_under_way / _SLOWEST_BYTES_A_SECOND

    async def call(self, what: str, body: Answer, *, none_for: Container[int] = ()) -> Any:
        return await self.ask(f"$JS.API.{what}", json.dumps(body).encode(), None, none_for)

    async def ask(
        self, subject: str, data: bytes, headers: dict[str, str] | None, none_for: Container[int]
    ) -> Any:
        """Raises ConnectionError, but gives None for the error codes in `none_for`."""
        self._bytes_under_way += len(data)
        try:
            # The client's own timeout does not cover its wait for the socket.
            async with asyncio.timeout(patience := self.patience):
                reply = await self.client.request(subject, data, patience, headers=headers)
            answer = json.loads(reply.data)
        except nats.errors.NoRespondersError:
            raise NobodyError("JetStream is not available") from None
        except TimeoutError:
            raise ConnectionError("JetStream does not answer") from None
        except ValueError:
            raise NatsError(f"something other than JetStream answers on {subject}") from None
        finally:
            self._bytes_under_way -= len(data)
        if error := answer.get("error"):
            if error.get("err_code") in none_for:
                return None
            raise RefusalError(error)
        return answer
