"""One socket and one stream, joined. An EOF crosses as an EOF, and anything else as a reset.

What was said before a reset is passed on first, for a moment: a server may say why it hangs up.
"""

import contextlib
from typing import Final

import trio

from ..api.errors import StreamError
from ..api.stream import Stream
from ..transport.tcp import explain
from ..transport.tcp_stream import TcpStream

_LAST_WORDS: Final = 1.0
_MIN_READ: Final = 32 << 10


class _Splice:
    def __init__(self, sock: TcpStream, stream: Stream, scope: trio.CancelScope) -> None:
        self._sock = sock
        self._stream = stream
        self._scope = scope
        self._is_up_over = self._is_down_over = False
        self._write_error: trio.BrokenResourceError | None = None
        self.failure: str | None = None

    def _fail(self, why: str, *, has_last_words: bool) -> None:
        self.failure = self.failure or why
        last_moment = trio.current_time() + _LAST_WORDS * has_last_words
        self._scope.deadline = min(self._scope.deadline, last_moment)

    async def up(self) -> None:
        sock, stream, size = self._sock, self._stream, _MIN_READ
        try:
            while True:
                if not stream.send_space:
                    await stream.wait_send_all_might_not_block()
                if not (data := await sock.receive_some(min(size, stream.send_space or 1))):
                    break
                try:
                    stream.send_nowait(data)
                except trio.WouldBlock:  # its credit has lapsed meanwhile
                    await stream.send_all(data)
                size = max(4 * len(data), _MIN_READ)
            if self.failure is None:  # or a write has had the error, and this is no real EOF
                await stream.send_eof()
        except StreamError as error:
            self._fail(str(error), has_last_words=not self._is_down_over)
        except trio.BrokenResourceError as error:
            self._fail(explain(error), has_last_words=False)
        self._is_up_over = True
        if self._is_down_over:
            self._scope.cancel()

    def _write(self, data: bytes) -> bool:
        try:
            return self._sock.begin_send([data])
        except trio.BrokenResourceError as error:
            self._write_error, self.failure = error, self.failure or explain(error)
            return False

    async def down(self) -> None:
        sock, stream = self._sock, self._stream
        try:
            while await stream.feed(self._write):
                if self._write_error is not None:
                    raise self._write_error
                await sock.finish_send()
            sock.shut_down_nowait()
            self._is_down_over = True
            if not self._is_up_over:
                await stream.wait_broken()
        except StreamError as error:
            self._fail(str(error), has_last_words=True)
            await sock.wait_taken()
        except trio.BrokenResourceError as error:
            self._is_down_over = True
            return self._fail(explain(error), has_last_words=not self._is_up_over)
        self._scope.cancel()


async def splice(sock: TcpStream, stream: Stream) -> str | None:
    """Returns what went wrong, with the stream closed. The socket comes from `resetting`."""
    failure: str | None = "the forwarder was stopped"
    try:
        async with trio.open_nursery() as nursery:
            joined = _Splice(sock, stream, nursery.cancel_scope)
            nursery.start_soon(joined.up)
            await joined.down()
        if (failure := joined.failure) is None:
            sock.end_with_reset(False)
            await stream.aclose()
    finally:
        if failure is not None:
            stream.reset(failure)
    return failure


def resetting(sock: TcpStream) -> contextlib.AbstractAsyncContextManager[TcpStream]:
    """A block that ends in a reset unless a splice has ended cleanly, also if we are killed."""
    sock.end_with_reset(True)
    return sock
