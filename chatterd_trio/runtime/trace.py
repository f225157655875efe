"""Frames, as the logger `chatterd_trio.frames` shows them at DEBUG.

A program may send its own log over a link, and tracing that must not make more to trace. So the
root logger's level does not turn the trace on, and what is sent from within a trace is left out.
"""

import contextlib
import contextvars
import logging
from typing import Final, Self

from ..wire import frames
from ..wire.frames import Decoder, Piece, ProtocolError

_logger: Final = logging.getLogger("chatterd_trio.frames")
if (_package_logger := logging.getLogger("chatterd_trio")).level == logging.NOTSET:
    _package_logger.setLevel(logging.INFO)

is_tracing: Final = contextvars.ContextVar("is_tracing", default=False)


class Trace:
    def __init__(self, address: str) -> None:
        self._address = address
        self._read, self._written = Decoder(), Decoder()

    @classmethod
    def if_enabled(cls, address: str) -> Self | None:
        return cls(address) if _logger.isEnabledFor(logging.DEBUG) else None

    def read(self, data: bytes) -> None:
        self._log("<", self._read, data)

    def wrote(self, pieces: list[Piece]) -> None:
        self._log(">", self._written, b"".join(pieces))

    def _log(self, direction: str, decoder: Decoder, data: bytes) -> None:
        token = is_tracing.set(True)
        try:
            with contextlib.suppress(ProtocolError):  # the core reports that
                for kind, payloads in decoder.feed(data):
                    name, count, size = (
                        frames.type_name(kind),
                        len(payloads),
                        sum(map(len, payloads)),
                    )
                    _logger.debug(
                        "%s %s %s x%d, %d bytes", self._address, direction, name, count, size
                    )
        finally:
            is_tracing.reset(token)
