"""A consumer of the log. It is ours alone, acknowledges nothing, and is made anew after any fault.

It pulls, so the server never sends more than we have room for. Each pull ends within a second,
which also shows that the consumer is alive.
"""

import asyncio
import json
import time
from typing import Final, Self

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from ..broker import Entry
from .api import Api

_PULL_SECONDS: Final = 1
_GRACE: Final = 0.25
_PULL_ENTRIES: Final = 4096
_PULL_BYTES: Final = 4 << 20
_MOST_OVERHEAD: Final = 1024  # that the server counts for an entry beside its data
_NS: Final = 10**9
UNUSED_FOR: Final = 10  # seconds, after which the server deletes it


class Reading:
    _subscription: Subscription

    def __init__(self, api: Api, consumer: str, number: int) -> None:
        self._api = api
        self._consumer = consumer
        self._inbox = api.client.new_inbox()
        self._entries: list[Entry] = []
        self._wanted = number
        self._pulls = self._delivered = 0
        self._entries_left = self._bytes_left = 0  # of the last pull
        self._is_caught_up = False
        self._silence = self.pulled_at = 0.0
        self._fault: str | None = None
        self._changed = asyncio.Event()

    @classmethod
    async def start(cls, api: Api, stream: str, number: int) -> Self:
        config = {
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": number,
            "ack_policy": "none",
            "inactive_threshold": UNUSED_FOR * _NS,
            "mem_storage": True,
            "num_replicas": 1,
        }
        made = await api.call(
            f"CONSUMER.CREATE.{stream}", {"stream_name": stream, "config": config}
        )
        self = cls(api, f"{stream}.{made['name']}", number)
        self._subscription = await api.client.subscribe(f"{self._inbox}.*", cb=self._take)
        return self

    async def stop(self) -> None:
        await self._subscription.unsubscribe()
        await self._api.client.publish(f"$JS.API.CONSUMER.DELETE.{self._consumer}")

    @property
    def is_silent(self) -> bool:
        return self._silence > 0

    @property
    def _is_pulling(self) -> bool:
        return self._entries_left > 0 and self._bytes_left > 0

    async def next(self) -> list[Entry]:
        """Raises ConnectionError."""
        # Under traffic, a new pull is there before the last expires: see `_note_silence`.
        is_old = time.monotonic() > self.pulled_at + _PULL_SECONDS / 2
        if not self._entries and (is_old or not self._is_pulling):
            await self._pull()
        while self._is_pulling and not (self._entries and self._is_caught_up):
            self._changed.clear()
            try:
                async with asyncio.timeout(_PULL_SECONDS + _GRACE):
                    await self._changed.wait()
            except TimeoutError:
                await self._api.wait_for_queues()
                if not self._changed.is_set():
                    self._note_silence()
        if self._fault is not None:
            raise ConnectionError(self._fault)
        entries, self._entries = self._entries, []
        return entries

    def _note_silence(self) -> None:
        """A server may drop a pull that expires just as an entry comes, so try another."""
        self._entries_left, self._silence = 0, self._silence + _PULL_SECONDS + _GRACE
        if self._silence > self._api.timeout:
            self._fail("JetStream has stopped giving the log")

    async def _pull(self) -> None:
        client = self._api.client
        self._pulls, self.pulled_at = self._pulls + 1, time.monotonic()
        self._entries_left = _PULL_ENTRIES
        self._bytes_left = max(_PULL_BYTES, client.max_payload + _MOST_OVERHEAD)
        pull = {
            "batch": _PULL_ENTRIES,
            "max_bytes": self._bytes_left,
            "expires": _PULL_SECONDS * _NS,
        }
        subject, reply = (
            f"$JS.API.CONSUMER.MSG.NEXT.{self._consumer}",
            f"{self._inbox}.{self._pulls}",
        )
        await client.publish(subject, json.dumps(pull).encode(), reply)

    async def _take(self, message: Msg) -> None:
        self._changed.set()
        self._silence = 0
        if not message.reply:
            return self._take_status(message)
        # The reply subject ends in these, and in a random token if it also has a domain.
        tokens = message.reply.split(".")
        number, delivered, at, pending = map(int, tokens[5:9] if len(tokens) == 9 else tokens[7:11])
        self._delivered += 1
        if delivered != self._delivered:
            return self._fail("a part of the log went missing on its way")
        self._entries_left -= 1
        self._bytes_left -= len(message.data) + _MOST_OVERHEAD
        self._is_caught_up = not pending
        if number >= self._wanted:  # a replica that is behind starts earlier than it was asked to
            self._entries.append(Entry(number, at / _NS, message.data))

    def _take_status(self, message: Msg) -> None:
        headers = message.headers or {}
        status, text = headers.get("Status"), headers.get("Description", "it is not available")
        if not (status == "408" or "MaxBytes" in text or "Batch Completed" in text):
            self._fail(f"JetStream has ended our reading: {text}")
        elif message.subject.endswith(f".{self._pulls}"):
            self._entries_left = 0

    def _fail(self, why: str) -> None:
        self._fault, self._entries_left = self._fault or why, 0
