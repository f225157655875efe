"""The daemon's usual front: stdin and stdout."""

import contextlib
from argparse import Namespace
from collections.abc import Callable
from typing import Final

import trio

from .. import Connector, Endpoint, Notice, UnconfirmedError
from ..timing import BudgetExceeded, wait_until
from .feeder import Feeder
from .formats import Format, RawFormat, TextFormat
from .printer import Printer
from .stderr import Stderr
from .wording import Wording

_CATCH_UP: Final = 0.5
_FINISH_WRITE: Final = 0.2


class Pipes:
    def __init__(
        self,
        args: Namespace,
        endpoint: Endpoint,
        wording: Wording,
        stderr: Stderr,
        observe: Callable[[Notice], None],
    ) -> None:
        form: Format = TextFormat(args.name, timestamps=args.timestamps)
        if args.raw:
            form = RawFormat(stderr)
        elif args.json:
            from .json_format import JsonFormat

            form = JsonFormat(wording.dialled)
        self._args = args
        self._endpoint = endpoint
        self._stderr = stderr
        self._feeder = Feeder(
            endpoint, raw=args.raw, buffer_bytes=args.buffer_bytes, is_needed=args.exit_on_eof
        )
        self._printer = Printer(endpoint, form, wording, stderr, observe)

    async def show(self) -> None:
        await self._printer.run()

    async def watch(self) -> None:
        await self._printer.watch_reader()

    async def take_input(self) -> None:
        endpoint = self._endpoint
        with contextlib.suppress(trio.ClosedResourceError, UnconfirmedError):  # it closed first
            if isinstance(endpoint, Connector) and self._args.exit_on_eof:
                await self._transfer(endpoint)
                return
            if not self._args.no_stdin:
                await self._feeder.run()
        await trio.sleep_forever()

    async def _transfer(self, endpoint: Connector) -> None:
        await self._feeder.run()
        await endpoint.finish()
        if (peer := endpoint.statistics().peers[0].peer).plain:
            self._stderr.say(
                f"all input is written, but {peer.name} is a plain v3 peer and cannot confirm it"
            )

    async def send_rest(self) -> None:
        await self._feeder.send_rest()

    def count_unsent(self) -> int:
        return self._feeder.count_unsent()

    async def abandon(self) -> None:
        """Close between two writes, so that what we confirm is just what we have printed."""
        endpoint, printer = self._endpoint, self._printer
        received = endpoint.statistics().messages_received
        with contextlib.suppress(BudgetExceeded):
            await wait_until(lambda: printer.printed >= received, _CATCH_UP, interval=0.005)
        if printer.is_writing:
            printer.abandon_after_write = True
            with trio.move_on_after(_FINISH_WRITE):
                await endpoint.wait_closed()
        await endpoint.abandon()

    async def say_goodbye(self) -> None:
        await self._printer.say_goodbye()
