"""`connect --stdio`: stdin and stdout are one stream. It says nothing unless something is wrong."""

import contextlib
import math
import os
import signal
from argparse import Namespace
from typing import Final, cast

import trio

from ... import Connector, DialFailed, Endpoint, GaveUp, Linked, Stream, StreamError
from ...forwarding import LINK_WAIT
from ..failure import Failure
from ..first_of import first_of
from ..monitoring.signals import USER_SIGNALS, obey_user_signal
from ..process.output import Output
from ..process.stdin import Stdin
from ..text.stderr import LAST_OUTPUT, Stderr

_READ: Final = 1 << 20
_IDLE_AFTER_EOF: Final = 2.0
_AFTER_SIGNAL: Final = 0.5
_SIGNALS: Final = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, *USER_SIGNALS)


async def run(args: Namespace, block: contextlib.AbstractAsyncContextManager[Endpoint]) -> int:
    stderr = Stderr(timestamps=args.timestamps, shows_trace=args.verbose)
    with trio.open_signal_receiver(*_SIGNALS) as signals:
        async with block as endpoint, trio.open_nursery() as nursery:
            nursery.start_soon(stderr.run)
            stdio = _Stdio(args, endpoint, stderr)

            async def obey() -> None:
                """ssh hangs up on us just behind its last words, which may still get through."""
                while (number := await anext(signals)) in USER_SIGNALS:
                    obey_user_signal(number, endpoint, stderr)
                if number == signal.SIGHUP:
                    stdio.hang_up()
                    await trio.sleep(_AFTER_SIGNAL)
                raise Failure("stopped before the end of the stream")

            try:
                await first_of(stdio.carry, stdio.watch_link, obey)
                status = 0
            except Failure as failure:
                status = 1
                if not stdio.is_quiet:
                    stderr.fail(str(failure))
            await endpoint.abandon()
            stderr.finish()
            nursery.cancel_scope.relative_deadline = LAST_OUTPUT
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    return status


class _Stdio:
    def __init__(self, args: Namespace, endpoint: Endpoint, stderr: Stderr) -> None:
        self._name = args.stdio
        self._peer = cast(Connector, endpoint).peer_name
        self._link_wait = math.inf if args.give_up_ms else LINK_WAIT
        self._endpoint = endpoint
        self._stderr = stderr
        self._stdin, self._stdout = Stdin(is_needed=True), Output(1)
        self._reading = trio.CancelScope()
        self._has_far_eof = trio.Event()
        self._idle_limit = math.inf
        self.is_quiet = False

    def hang_up(self) -> None:
        self.is_quiet = True

    async def watch_link(self) -> None:
        """Once there has been a link, an outage is no news: a word would spoil a terminal."""
        said: set[str] | None = set()
        async for event in self._endpoint:
            match event:
                case Linked():
                    said = None
                case DialFailed(reason) if said is not None and reason not in said:
                    said.add(reason)
                    self._stderr.say(f"cannot link with {self._peer}: {reason}")
                case GaveUp(after):
                    raise Failure(f"gave up after {round(after * 1000)}ms without a link")
        await trio.sleep_forever()

    async def carry(self) -> None:
        """Raises Failure, unless the stream ends cleanly."""
        try:
            with trio.fail_after(self._link_wait):
                stream = await self._endpoint.open_stream(self._name)
        except trio.TooSlowError:
            raise Failure(f"there was no link with {self._peer} for {LINK_WAIT:g}s") from None
        except StreamError as error:
            raise Failure(str(error)) from None
        except trio.ClosedResourceError:  # it has given up, which `watch_link` reports
            await trio.sleep_forever()
        async with stream:
            await first_of(lambda: self._up(stream), lambda: self._down(stream))

    async def _up(self, stream: Stream) -> None:
        self._stdin.prepare(_READ)
        try:
            while data := await self._read():
                await stream.send_all(data)
            if data is None:
                return stream.reset("its input had not ended, and has been idle since our EOF")
            await stream.send_eof()
            await stream.wait_delivered()
        except StreamError as error:
            await self._has_far_eof.wait()  # what came before is written first, or fails
            raise self._failure(error) from None
        await self._has_far_eof.wait()

    async def _read(self) -> bytes | None:
        """None if the far end has ended, and so has our use for an input that is idle."""
        with trio.move_on_after(self._idle_limit) as self._reading:
            return await self._stdin.read(_READ)
        return None

    async def _down(self, stream: Stream) -> None:
        self._stdout.widen()
        try:
            async for data in stream:
                rest = memoryview(data)
                while rest:
                    rest = rest[await self._stdout.write_some([rest]) :]
        except StreamError as error:
            raise self._failure(error) from None
        except OSError as error:
            raise Failure(f"cannot write to stdout: {error.strerror}") from None
        self._stdout.end()
        self._idle_limit = 0 if os.isatty(0) else _IDLE_AFTER_EOF
        self._reading.deadline = trio.current_time() + self._idle_limit
        self._has_far_eof.set()
        await trio.sleep_forever()

    def _failure(self, error: StreamError) -> Failure:
        return Failure(f"the connection to {self._name} failed: {error}")
