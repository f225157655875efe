"""The daemon's usual front: stdin and stdout."""

import contextlib
import functools
from argparse import Namespace
from collections.abc import Awaitable, Callable
from typing import Final

import trio

from ... import Endpoint, Notice, UnconfirmedError
from ...timing import BudgetExceeded, wait_until
from ..first_of import first_of
from ..process.output import ends_within_line
from ..text.stderr import Stderr
from ..text.wording import Wording
from .feeder import Feeder
from .formats import Format, RawFormat, TextFormat
from .printer import Printer
from .transfer import Transfer, will_finish

_CATCH_UP: Final = 0.5


class Pipes:
    def __init__(
        self,
        args: Namespace,
        endpoint: Endpoint,
        transfer: Transfer,
        wording: Wording,
        stderr: Stderr,
        observe: Callable[[Notice], None],
    ) -> None:
        form: Format = TextFormat(args.name, timestamps=args.timestamps)
        if args.raw:
            form = RawFormat(stderr, starts_within_line=not args.once and ends_within_line(1))
        elif args.json:
            from .json_format import JsonFormat

            form = JsonFormat(wording.dialled)
        self._endpoint = endpoint
        self._transfer = transfer
        addressed = None
        if args.json_input:
            from .addressed import Addressed

            addressed = Addressed(endpoint, stderr)
        self._feeder = Feeder(
            endpoint,
            stderr,
            buffer_bytes=args.buffer_bytes,
            stops_at_eof=args.exit_on_eof,
            addressed=addressed,
        )
        transfer.send_from(self._feeder)
        # A program that feeds us may be waiting for the end of what it reads from us.
        ends_with_peer = args.raw and args.once and will_finish(args)
        self._tasks = [self._feeder.report_blockages]
        self._follow: Callable[[], Awaitable[None]] | None = None
        if args.follow:
            from .following import follow

            self._follow = functools.partial(follow, args.follow, endpoint, stderr)
        filer = None
        if args.output is not None:
            from .filer import Filer

            filer = Filer(args, endpoint, form, stderr)
            self._tasks.append(filer.run)
        self._printer = Printer(
            endpoint, form, wording, stderr, observe, ends_with_peer=ends_with_peer, filer=filer
        )

    async def show(self) -> None:
        await self._printer.run()

    async def watch(self) -> None:
        await first_of(self._printer.watch_reader, *self._tasks)

    async def take_input(self) -> None:
        with contextlib.suppress(trio.ClosedResourceError, UnconfirmedError):  # it closed first
            await (self._follow or self._transfer.run)()
            return
        await trio.sleep_forever()

    def output_trouble(self, patience: float) -> str | None:
        return self._printer.trouble(patience)

    async def send_rest(self) -> None:
        await self._feeder.send_rest()

    def count_unsent(self) -> int:
        return self._feeder.count_unsent()

    async def abandon(self) -> None:
        received, printer = self._endpoint.statistics().messages_received, self._printer
        with contextlib.suppress(BudgetExceeded):
            await wait_until(lambda: printer.printed >= received, _CATCH_UP, interval=0.005)
        await printer.stop()

    async def wait_until_stuck(self) -> None:
        await self._printer.wait_until_stuck()

    async def say_goodbye(self) -> None:
        await self._printer.say_goodbye()
