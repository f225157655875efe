"""What `serve` does before and after each run of a handler, whether tasks or threads run it."""

import logging
import traceback
from collections.abc import Callable
from typing import Any, Final, cast

from ..core.batching import Sendable, encode_message
from ..core.events import Notice
from ..core.messages import Message
from ..core.requests.request import Request
from ..runtime.station import Station
from ..wire.requests import DONE, FAILED, LONGEST_REASON, STOPPED
from .errors import for_exception, skip
from .settings import check_count

OnNotice = Callable[[Notice], object]

_logger: Final = logging.getLogger("chatterd_trio.requests")


class Jobs:
    def __init__(
        self, station: Station, handler: object, concurrency: int, on_notice: OnNotice | None
    ) -> None:
        check_count(concurrency=concurrency)
        if not callable(handler):
            raise TypeError(f"the handler must be a function, not {handler!r}")
        self._desk = station.node.incoming.desk
        self._ring = station.ring
        self._on_notice = on_notice

    def take(self) -> Message | None:
        """The next for a handler, if the desk has one. Raises GapError or GaveUpError."""
        desk = self._desk
        while (event := next(desk.begun, None) or desk.take()) is not None:
            if isinstance(event, Message):
                receipt = event.receipt
                if not receipt.is_request or cast(Request, receipt).begin(event):
                    return event
                self._ring()
                continue
            skip(desk, event, self._on_notice)
        return None

    def succeed(self, message: Message, result: Any) -> int:
        """Returns the size of the answer. Raises TypeError or ValueError if it cannot be one."""
        if not isinstance(receipt := message.receipt, Request):
            receipt.confirm(message.number)
            return 0
        if not (type(result) is bytes or result is None or isinstance(result, Sendable)):
            raise TypeError(f"the handler returned {type(result).__name__}, not text or bytes")
        receipt.answer(DONE, body := b"" if result is None else encode_message(result))
        self._ring()
        return len(body)

    def fail(self, message: Message, error: BaseException) -> bool:
        """The handler did not return. Returns whether serving goes on.

        A message needs nothing, since the end of serving gives it again.
        """
        if not isinstance(request := message.receipt, Request):
            return False
        if is_its_own := isinstance(error, Exception):
            reason = "".join(traceback.format_exception_only(error)).strip()[:LONGEST_REASON]
            request.answer(FAILED, reason.encode(errors="backslashreplace"))
            _logger.error("a request from %s failed", for_exception(message.sender), exc_info=error)
        else:
            request.answer(STOPPED, b"its handler was stopped")
        self._ring()
        return is_its_own
