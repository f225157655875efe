"""The threads that run a handler. With a concurrency of 1, that is the caller's own."""

import contextvars
import inspect
import threading
from collections.abc import Callable
from types import CoroutineType

import trio

from ..api.jobs import Jobs
from ..core.messages import Message
from ..core.requests.request import Request
from ..runtime.station import Station
from .crossing import Crossing
from .fetching import Fetching

Handler = Callable[[Message], object]

_NOT_ASYNC = "the handler must be a plain function. For an async one, use chatterd_trio.aio"


def check_not_async(handler: object) -> None:
    """Calling one does nothing, which would count as success."""
    if inspect.iscoroutinefunction(handler):
        raise TypeError(_NOT_ASYNC)


class Workers:
    def __init__(
        self,
        station: Station,
        crossing: Crossing,
        fetching: Fetching,
        jobs: Jobs,
        handler: Handler,
        concurrency: int,
    ) -> None:
        self._ring = station.ring
        self._crossing = crossing
        self._fetching = fetching
        self._jobs = jobs
        self._handler = handler
        self._limit = concurrency
        self._context = contextvars.copy_context()
        self._desk_lock = threading.Lock()  # its holder waits for the next job, and others for it
        self._threads: list[threading.Thread] = []
        self._idle: set[int] = set()
        self._errors: list[BaseException] = []
        self._is_stopping = False

    def run(self) -> None:
        try:
            if self._limit == 1:
                self._work(self._next)
            else:
                with self._desk_lock:
                    self._add_thread()
                self._join()
        finally:
            self._stop()
            self._join()
        if self._errors:
            raise self._errors[0]

    def _join(self) -> None:
        for thread in self._threads:  # which may grow meanwhile
            thread.join()

    def _stop(self) -> None:
        self._is_stopping = True
        self._fetching.interrupt()

    def _add_thread(self) -> None:
        run = self._context.copy().run
        thread = threading.Thread(target=run, args=[self._work_among_others], daemon=True)
        thread.start()
        self._threads.append(thread)

    def _work_among_others(self) -> None:
        try:
            self._work(self._next_among_others)
        except BaseException as error:
            self._errors.append(error)
        self._stop()

    def _work(self, next_job: Callable[[], Message | None]) -> None:
        jobs, handler = self._jobs, self._handler
        while (message := next_job()) is not None:
            try:
                if type(result := handler(message)) is CoroutineType:
                    result.close()
                    raise TypeError(_NOT_ASYNC)
                if isinstance(receipt := message.receipt, Request):
                    jobs.answer(receipt, result)
                    self._ring()
                else:
                    receipt.confirm(message.number)
            except BaseException as error:
                if not jobs.fail(message, error):
                    raise
                self._ring()

    def _next(self) -> Message | None:
        while not (self._is_stopping or self._crossing.is_leaving):
            if (message := self._jobs.take()) is not None:
                return message
            try:
                self._fetching.wait(None, has_confirmed=self._jobs.has_answers)
            except trio.EndOfChannel:
                break
        return None

    def _next_among_others(self) -> Message | None:
        self._idle.add(us := threading.get_ident())
        with self._desk_lock:
            message = self._next()
            self._idle.remove(us)
            if message is not None and not self._idle and len(self._threads) < self._limit:
                self._add_thread()
        return message
