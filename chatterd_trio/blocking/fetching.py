"""Events on their way from the Trio thread to the caller, and the count of what it has passed."""

import contextlib
import queue
from collections import deque
from typing import Final

import trio

from ..api.endpoint import Endpoint
from ..core.events import Batch, Event, Message, Notice

MOMENT: Final = 0.02  # the Trio thread needs that even for what is there already
_CONFIRM_PERIOD: Final = 0.02


def _count_messages(events: list[Batch | Notice]) -> int:
    return sum(len(event) for event in events if isinstance(event, Batch))


class Fetching:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._token = trio.lowlevel.current_trio_token()
        self._fetched: deque[Event] = deque()
        self._has_asked = False
        self._requests = trio.Semaphore(0)
        self._answers: queue.SimpleQueue[list[Batch | Notice]] = queue.SimpleQueue()
        self._is_in_batch = trio.Event()
        # Messages are counted as given to the caller, left behind by it, and confirmed.
        self._given = self._moved_past = self._confirmed = 0

    # In the caller's thread

    def move_past_all(self) -> None:
        self._moved_past = self._given

    def receive(self, timeout: float | None) -> Event:
        self._moved_past = self._given
        if not self._fetched:
            for event in self._fetch(timeout):
                if isinstance(event, Batch):
                    self._fetched += event.each()
                else:
                    self._fetched.append(event)
        taken = self._fetched.popleft()
        self._given += type(taken) is Message
        return taken

    def receive_batch(self, timeout: float | None) -> list[Batch | Notice]:
        if self._fetched:
            raise RuntimeError("receive_batch cannot follow receive while that has events waiting")
        self._moved_past = self._given
        events = self._fetch(timeout)
        self._given += _count_messages(events)
        return events

    def _fetch(self, timeout: float | None) -> list[Batch | Notice]:
        if not self._has_asked:  # after a timeout the request still stands
            self._has_asked = True
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._requests.release)
        try:
            events = self._answers.get(timeout=None if timeout is None else max(timeout, MOMENT))
        except queue.Empty:
            raise TimeoutError(f"no event within {timeout}s") from None
        if not events:
            self._answers.put(events)
            raise trio.EndOfChannel
        self._has_asked = False
        return events

    # In the Trio thread

    def confirm_passed(self) -> None:
        if (moved_past := self._moved_past) > self._confirmed:
            self._endpoint.confirm(moved_past - self._confirmed)
            self._confirmed = moved_past

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._confirm_meanwhile)
            await self._answer_requests()

    async def _answer_requests(self) -> None:
        """No events at all means that the endpoint is closed."""
        try:
            while True:
                await self._requests.acquire()
                self.confirm_passed()
                events = await self._endpoint.receive_batch()
                self._answers.put(events)
                if _count_messages(events) > 1:
                    self._is_in_batch.set()
        except trio.EndOfChannel:
            pass
        finally:
            self._answers.put([])

    async def _confirm_meanwhile(self) -> None:
        """Follow a caller that is working through a batch, without a call for each message."""
        while True:
            await self._is_in_batch.wait()
            self._is_in_batch = trio.Event()
            is_done = False
            while not is_done:
                await trio.sleep(_CONFIRM_PERIOD)
                is_done = not (self._fetched or (self._has_asked and not self._answers.empty()))
                self.confirm_passed()
