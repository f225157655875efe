"""One connection to one server, and a Broker's calls on it. All of this runs on asyncio.

nats-py is not left to reconnect. It would send what it had buffered at some later time, and go to
servers that the user has not named.
"""

import asyncio
import base64
import math
import ssl
import time
from collections import OrderedDict
from collections.abc import Awaitable, Iterable
from typing import Any, Final, TypeVar

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from ..broker import Entry, Facts, Put, StreamKind
from ..errors import NatsError
from .api import NO_MESSAGE, WRONG_LAST, Answer, Api
from .reading import UNUSED_FOR, Reading
from .streams import Plan, look_at_log, open_streams

T = TypeVar("T")

_HEADER_BYTES: Final = 80  # which count against the server's max_payload
_LEAST_PAYLOAD: Final = 1024
_MOST_PAYLOAD: Final = 1 << 20
_MAX_READINGS: Final = 16
# An answer may be a whole entry, and a server drops a client for which 64 MiB are waiting.
_MAX_GETS: Final = 12
_MAX_WORDS: Final = 65536


class Session:
    def __init__(self, plan: Plan, timeout: float) -> None:
        self._plan = plan
        self._timeout = timeout
        self._client = Client()
        self._api = Api(self._client, timeout)
        self._id = ""
        self._readings: OrderedDict[int, Reading] = OrderedDict()  # idle, by place
        self._gets = asyncio.Semaphore(_MAX_GETS)
        self._words: list[bytes] = []
        self._stirred = asyncio.Event()
        self._error: Exception | None = None

    @property
    def max_bytes(self) -> int:
        return min(self._client.max_payload, _MOST_PAYLOAD) - _HEADER_BYTES

    async def open(self, options: dict[str, Any], may_create: bool) -> Facts:
        """`options` are those of nats-py that say where to go, and as whom."""
        await self._connect(options)
        if self._client.max_payload < _LEAST_PAYLOAD:
            raise NatsError(f"its max_payload is below {_LEAST_PAYLOAD} bytes")
        try:
            facts = await open_streams(self._api, self._plan, may_create=may_create)
        except ConnectionError:
            self._raise_if_forbidden()
            raise
        self._id = facts.id.hex()
        await self._client.subscribe(self._plan.subject("words", self._id), cb=self._take_word)
        await self.say([b""])  # which nobody heeds, and shows a missing permission now
        for _ in range(2):  # the first PING can overtake what nats-py has yet to write
            await self._client.flush(math.ceil(self._timeout))
        self._raise_if_forbidden()
        return facts

    async def _connect(self, options: dict[str, Any]) -> None:
        try:
            async with asyncio.timeout(2 * self._timeout):
                await self._client.connect(
                    name="chatterd-trio",
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    connect_timeout=self._timeout,  # type: ignore[arg-type]
                    error_cb=self._note_error,
                    closed_cb=self._note_closing,
                    **options,
                )
        except nats.errors.SecureConnWantedError:
            raise NatsError("it does not offer TLS") from None
        except ssl.SSLError as error:
            raise NatsError(
                f"TLS failed: {getattr(error, 'verify_message', error.reason)}"
            ) from None
        except (OSError, nats.errors.Error) as error:
            cause = self._error or error
            if "authorization" in str(cause).lower() or "authentication" in str(cause).lower():
                raise NatsError("it has refused our credentials") from None
            raise ConnectionError(explain(cause)) from None

    async def close(self) -> None:
        await self._client.close()

    async def _note_error(self, error: Exception) -> None:
        self._error = error
        self._stirred.set()

    async def _note_closing(self) -> None:
        self._stirred.set()

    def _raise_if_forbidden(self) -> None:
        if self._error and "permissions violation" in str(self._error):
            raise NatsError(
                f"{explain(self._error)}. Our user must be allowed to publish on"
                f" {self._plan.subject('>')} and $JS.API.>, and to subscribe to"
                f" {self._plan.subject('words', '*')} and _INBOX.>"
            )

    # Entries

    async def facts(self) -> Facts:
        return await look_at_log(self._api, self._plan)

    async def put(self, stream: StreamKind, puts: list[Put]) -> list[int | None]:
        return await _all(self._put(stream, each) for each in puts)

    async def _put(self, stream: StreamKind, put: Put) -> int | None:
        subject, headers = self._plan.subject(stream, self._id, put.key), None
        if put.expected is not None:
            headers = {"Nats-Expected-Last-Subject-Sequence": str(put.expected)}
        answer: Answer | None = await self._api.ask(subject, put.data, headers, WRONG_LAST)
        return answer["seq"] if answer else None

    async def last(self, stream: StreamKind, keys: list[str]) -> list[Entry | None]:
        subjects = (self._plan.subject(stream, self._id, key) for key in keys)
        return await _all(self._get(stream, {"last_by_subj": each}) for each in subjects)

    async def get(self, number: int) -> Entry | None:
        return await self._get(StreamKind.LOG, {"seq": number})

    async def _get(self, stream: StreamKind, which: Answer) -> Entry | None:
        """The stream's leader answers this, so it is never behind."""
        what = f"STREAM.MSG.GET.{self._plan.stream(stream)}"
        async with self._gets:
            answer = await self._api.call(what, which, none_for=[NO_MESSAGE])
        if answer is None:
            return None
        return Entry(
            answer["message"]["seq"], 0, base64.b64decode(answer["message"].get("data", ""))
        )

    async def read(self, number: int) -> list[Entry]:
        readings, too_old = self._readings, time.monotonic() - UNUSED_FOR / 2
        for place, each in list(readings.items()):
            is_spare = len(readings) > _MAX_READINGS or each.pulled_at < too_old
            if is_spare and readings.get(place) is each:
                del readings[place]
                await each.stop()
        reading = readings.pop(number, None) or await Reading.start(
            self._api, self._plan.stream(StreamKind.LOG), number
        )
        while not (entries := await reading.next()) and reading.is_silent:
            pass
        number = entries[-1].number + 1 if entries else number
        if number in readings:
            await reading.stop()
        else:
            readings[number] = reading
        return entries

    # Words

    async def say(self, words: list[bytes]) -> None:
        for word in words:
            await self._client.publish(self._plan.subject("words", self._id), word)

    async def _take_word(self, message: Msg) -> None:
        if len(self._words) < _MAX_WORDS:
            self._words.append(message.data)
        self._stirred.set()

    async def hear(self) -> list[bytes]:
        """Someone always waits here, so this is also where a lost connection shows at once."""
        while not self._words:
            self._raise_if_forbidden()
            if self._client.is_closed:
                raise ConnectionError("the connection was closed")
            self._stirred.clear()
            await self._stirred.wait()
        words, self._words = self._words, []
        return words


async def _all(calls: Iterable[Awaitable[T]]) -> list[T]:
    first, *others = calls
    if not others:
        return [await first]
    tasks = [asyncio.ensure_future(each) for each in (first, *others)]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def explain(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return getattr(error, "strerror", None) or str(error).removeprefix("nats: ") or "it has hung up"
