"""`--output`: messages go to files, in place of stdout."""

import contextlib
from argparse import Namespace
from typing import Final

import trio

from ... import Batch, Endpoint, StateError
from ...files import FileChangedError, FileWriter, WriteFailed, open_writer
from ..failure import Failure, lines
from ..text.stderr import Stderr
from .formats import Format

_LAST_WRITES: Final = 5.0


class Filer:
    _writer: FileWriter

    def __init__(self, args: Namespace, endpoint: Endpoint, form: Format, stderr: Stderr) -> None:
        self._block = open_writer(
            args.output, render=form.messages, replace=args.once, spool=endpoint.spool
        )
        self._once = args.once
        self._stderr = stderr
        self._is_open = trio.Event()

    async def run(self) -> None:
        """Raises Failure."""
        async with self._block as self._writer:
            self._is_open.set()
            try:
                async for notice in self._writer:
                    if isinstance(notice, WriteFailed):
                        self._stderr.say(f"cannot write to {notice.path} for now: {notice.reason}")
                    else:
                        self._stderr.say(f"writing to {notice.path} again")
            except (FileChangedError, StateError) as error:
                raise Failure(str(error)) from None

    def trouble(self, patience: float) -> str | None:
        if not self._is_open.is_set():
            return None
        if failing := self._writer.failing:
            return f"cannot write to the output: {failing[0].reason}"
        return "the output's disk is blocked" if self._writer.stalled_for >= patience else None

    async def wait_until_open(self) -> None:
        await self._is_open.wait()

    def write(self, batch: Batch) -> None:
        self._writer.write(batch)

    async def finish(self, name: str) -> None:
        """A transfer is complete only once it is on disk. Raises Failure."""
        if self._once:
            self._writer.touch(name)
            try:
                await self._writer.flush()
            except (FileChangedError, StateError) as error:
                raise Failure(str(error)) from None

    async def settle(self) -> None:
        """Before the end: write what can be written."""
        with trio.move_on_after(_LAST_WRITES), contextlib.suppress(FileChangedError, StateError):
            await self._writer.flush(wait_for_failing=False)

    def check_nothing_is_lost(self) -> None:
        """Any other sender still has what was not written. Raises Failure."""
        if lost := sum(len(batch) for batch in self._writer.unwritten if batch.peer.plain):
            raise Failure(f"{lines(lost)} from plain peers could not be written")
