"""The threads that run a handler. With a concurrency of 1, that is the caller's own."""

import contextvars
import inspect
import threading
from collections.abc import Callable
from types import CoroutineType

import trio

from ..api.jobs import Jobs
from ..core.messages import Message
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
        crossing: Crossing,
        fetching: Fetching,
        jobs: Jobs,
        handler: Handler,
        concurrency: int,
    ) -> None:
        self._crossing = crossing
        self._fetching = fetching
        self._jobs = jobs
        self._handler = handler
        self._limit = concurrency
        self._context = contextvars.copy_context()
        self._desk_lock = threading.Lock()  # its holder waits for the next job, and others for it
        # Not joins: before Python 3.13, a thread whose join is interrupted counts as ended.
        self._endings: list[threading.Event] = []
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
        for ending in self._endings:  # which may grow meanwhile
            ending.wait()

    def _stop(self) -> None:
        self._is_stopping = True
        self._fetching.interrupt()

    def _add_thread(self) -> None:
        run = self._context.copy().run
        ending = threading.Event()
        threading.Thread(target=run, args=[self._work_among_others, ending], daemon=True).start()
        self._endings.append(ending)

    def _work_among_others(self, ending: threading.Event) -> None:
        try:
            self._work(self._next_among_others)
        except BaseException as error:
            self._errors.append(error)
        self._stop()
        ending.set()

    def _work(self, next_job: Callable[[], Message | None]) -> None:
        jobs, handler = self._jobs, self._handler
        while (message := next_job()) is not None:
            try:
                if type(result := handler(message)) is CoroutineType:
                    result.close()
                    raise TypeError(_NOT_ASYNC)
                jobs.succeed(message, result)
            except BaseException as error:
                if not jobs.fail(message, error):
                    raise

    def _next(self) -> Message | None:
        while not (self._is_stopping or self._crossing.is_leaving):
            if (message := self._jobs.take()) is not None:
                return message
            try:
                self._fetching.wait(None)
            except trio.EndOfChannel:
                break
        return None

    def _next_among_others(self) -> Message | None:
        self._idle.add(us := threading.get_ident())
        with self._desk_lock:
            message = self._next()
            self._idle.remove(us)
            if message is not None and not self._idle and len(self._endings) < self._limit:
                self._add_thread()
        return message
