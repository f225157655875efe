"""The short way for a request: with a link there, it needs no task in the Trio thread."""

import threading

import trio

from ..api.requesting import answer_of, begin_at_once
from ..api.sending import Sender, To
from ..core.requests.calling import Call
from ..runtime.station import Station
from .crossing import MOMENT, Crossing


class RequestCall:
    __slots__ = ("_body", "_call", "_done", "_is_cancelled", "_sender", "_station", "_to")

    def __init__(self, station: Station, sender: Sender, body: bytes, to: To) -> None:
        self._station = station
        self._sender = sender
        self._body = body
        self._to = to
        self._call: Call | None = None
        self._is_cancelled = False
        self._done = threading.Lock()

    def ask(self, crossing: Crossing, timeout: float | None) -> bytes | None:
        """None if it has not left, and must go the long way."""
        self._sender.check_process()
        self._done.acquire()
        try:
            crossing.send(self)
            if not self._done.acquire(timeout=-1 if timeout is None else max(timeout, MOMENT)):
                raise TimeoutError(f"no answer within {timeout}s")
        except BaseException:
            crossing.call_later(self._cancel)
            raise
        return None if self._call is None else answer_of(self._call)

    # In the Trio thread

    def begin(self, nursery: trio.Nursery) -> None:
        try:
            if not self._is_cancelled:
                self._call = begin_at_once(self._station, self._sender, self._body, self._to, self)
        except (ValueError, trio.ClosedResourceError):
            pass  # the long way raises that in the caller's thread
        if self._call is None:
            self.refuse()

    def wake(self) -> None:
        self._done.release()

    refuse = wake

    def _cancel(self) -> None:
        self._is_cancelled = True
        if self._call is not None:
            self._station.node.calling.cancel(self._call)
            self._station.carry_out_soon()
