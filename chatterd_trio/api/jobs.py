"""What `serve` does before and after each run of a handler, whether tasks or threads run it."""

import logging
from collections.abc import Callable
from typing import Any, Final, cast

from ..core.batching import Sendable, encode_message
from ..core.events import Notice
from ..core.messages import Message
from ..core.node import Node
from ..core.requests.request import Request
from ..core.role import Role
from ..wire.requests import DONE, FAILED
from .errors import printable, raise_if_loss
from .settings import check_count

OnNotice = Callable[[Notice], object]

_logger: Final = logging.getLogger("chatterd_trio.requests")
_LONGEST_REASON: Final = 4096


class Jobs:
    def __init__(
        self, node: Node[Role], handler: object, concurrency: int, on_notice: OnNotice | None
    ) -> None:
        check_count(concurrency=concurrency)
        if not callable(handler):
            raise TypeError(f"the handler must be a function, not {handler!r}")
        self._desk = node.incoming.desk
        self._answers = node.answering.answers
        self._on_notice = on_notice

    @property
    def has_answers(self) -> bool:
        """That the core has yet to see."""
        return bool(self._answers)

    def take(self) -> Message | None:
        """The next for a handler, if the desk has one. Raises GapError or GaveUpError."""
        desk = self._desk
        while (event := next(desk.begun, None) or desk.take()) is not None:
            if isinstance(event, Message):
                receipt = event.receipt
                if not receipt.is_request or cast(Request, receipt).begin(event):
                    return event
                continue
            if self._on_notice is None:
                desk.pass_over(event)
            else:
                self._on_notice(event)
            raise_if_loss(event)
        return None

    def answer(self, request: Request, result: Any) -> int:
        """Returns the answer's size. Raises TypeError or ValueError for what cannot be one."""
        if not (type(result) is bytes or result is None or isinstance(result, Sendable)):
            raise TypeError(f"the handler returned {type(result).__name__}, not text or bytes")
        request.answer(DONE, body := b"" if result is None else encode_message(result))
        return len(body)

    def fail(self, message: Message, error: BaseException) -> bool:
        """The handler did not return. Returns whether serving goes on."""
        request = message.receipt
        if not isinstance(request, Request):
            self._desk.put_back(message)
            return False
        if not isinstance(error, Exception):
            request.answer(FAILED, b"the handler was stopped")
            return False
        reason = f"{type(error).__name__}: {error}".removesuffix(": ")
        request.answer(FAILED, reason[:_LONGEST_REASON].encode(errors="backslashreplace"))
        _logger.error("a request from %s failed", printable(message.sender), exc_info=error)
        return True
