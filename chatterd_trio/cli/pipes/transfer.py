"""`--exit-on-eof` and `--once`: when a transfer is complete, and what is wrong if it is not.

Either end may have an input that is worth waiting for, and says so in its greeting. Exit 0 means
that ours was confirmed to its end, and that the peer's was written to its end.
"""

from argparse import Namespace
from collections.abc import Callable
from typing import Final

import trio

from ... import (
    Connector,
    Disconnected,
    Dropped,
    Endpoint,
    Finished,
    Incomplete,
    Linked,
    Notice,
    Peer,
    Reason,
    Skipped,
    UnconfirmedError,
    defaults,
)
from ..failure import Failure, lines
from ..first_of import first_of
from ..process.stdin import is_a_file, may_have_an_end
from ..text.stderr import Stderr
from .feeder import Feeder

_NOTICE_AFTER: Final = 2.0


def will_finish(args: Namespace) -> bool:
    is_fed = not (args.no_stdin or args.ui) and may_have_an_end()
    return bool(args.exit_on_eof or (args.once and is_fed))


class Transfer:
    """It also runs with neither flag, and then finds nothing wrong."""

    def __init__(self, args: Namespace, endpoint: Endpoint, stderr: Stderr) -> None:
        self._args = args
        self._endpoint = endpoint
        self._stderr = stderr
        self._is_transfer = args.once or args.exit_on_eof
        self._will_finish = will_finish(args)
        self._feeder: Feeder | None = None
        self._resuming = None
        if args.state is not None:
            from .resuming import Resuming

            self._resuming = Resuming(args, endpoint, stderr)
        self._has_read_all = self._is_confirmed = self._has_met_once_peer = False
        self._is_complete = self._has_lost_input = False
        self._all_take_parts = True
        self._left_short: set[str] = set()  # receivers among several
        self._unfinished: set[Peer] = set()  # those whose end of input we wait for
        self._finished: set[Peer] = set()
        self._leaving: set[Peer] = set()  # finished, and yet to say goodbye
        self._incomplete: str | None = None
        self._changed = trio.Event()

    def send_from(self, feeder: Feeder) -> None:
        self._feeder = feeder

    async def run(self) -> None:
        """Send stdin. Returns when the transfer is complete, unless the endpoint closes first."""
        args, resuming = self._args, self._resuming
        if resuming is not None and args.once and args.raw and args.output is not None:
            await first_of(self._run, resuming.receive_copy)
        else:
            await self._run()
        self._is_complete = True

    async def _run(self) -> None:
        if self._feeder is not None and not self._args.no_stdin:
            if self._resuming is not None and is_a_file():
                if self._args.exit_on_eof and await self._resuming.send_as_copy():
                    return None
                self._feeder.keep_place(await self._resuming.find_place())
            await self._feeder.run()
        self._has_read_all = True
        if not self._will_finish:
            # The peer's goodbye closes the endpoint. But a listener may be waiting for others.
            await self._until(lambda: self._args.once and self._args.peer and bool(self._finished))
            return await trio.sleep(defaults.LINGER)
        if not self._args.exit_on_eof:  # a peer that does not wait for our end need not hear of it
            await self._until(lambda: bool(self._finished) or self._has_met_once_peer)
        try:
            await self._endpoint.finish()
        except UnconfirmedError as error:
            if error.by_peer or error.spooled or not any(peer.plain for peer in self._peers()):
                raise  # the endpoint has closed, and the events say why
            raise Failure("a plain peer was cut off before it had taken everything") from None
        self._is_confirmed = True
        for peer in self._peers():  # whose `Linked` may still wait behind a slow stdout
            self._meet(peer)
            if peer.plain:
                why = f"{peer.name} is a plain v3 peer and cannot confirm it"
                self._stderr.say(f"all input is written, but {why}")
        if self._unfinished:
            with trio.move_on_after(_NOTICE_AFTER):
                await self._until(lambda: not self._unfinished)
        for peer in self._unfinished:
            self._stderr.say(f"waiting for the end of the input of {peer.name}")
        await self._until(lambda: not self._unfinished)
        if not isinstance(self._endpoint, Connector):  # it may not have our last confirmation
            with trio.move_on_after(defaults.LINGER):
                await self._until(lambda: not self._leaving)

    async def watch(self) -> None:
        """A listener that sends fails with its receiver, unless it has others. Raises Failure."""
        while self._args.exit_on_eof:
            await self._until(lambda: self._incomplete is not None)
            # The receiver's earlier process may not have timed out yet.
            with trio.move_on_after(self._endpoint.timeout + 1):
                await self._until(lambda: not self._endpoint.statistics(peers=False).links)
                raise Failure(self._incomplete)
            self._stderr.say(f"a peer left: {self._incomplete}")
            self._incomplete = None

    @property
    def is_whole(self) -> bool:
        return self._is_transfer and not self.problems(is_stopped=False)

    def problems(self, *, is_stopped: bool) -> list[str]:
        """Once the run has ended."""
        if not self._is_transfer:
            return []
        if self._feeder is not None and (bad := self._feeder.bad_lines):
            return [f"{lines(bad)} of stdin could not be understood"]
        if self._resuming is not None and (problems := self._resuming.problems) is not None:
            return problems
        if self._left_short and self._is_complete:
            return [f"not everything may have reached {', '.join(sorted(self._left_short))}"]
        if self._has_lost_input and self._is_complete:
            return ["the peer left before the end of its input"]
        if self._is_complete:
            return []
        if self._incomplete is not None:
            return [self._incomplete]
        has_sent = self._has_read_all and (self._is_confirmed or bool(self._finished))
        if not self._args.exit_on_eof:
            has_sent |= not (self._will_finish and self._feeder and self._feeder.has_read)
        has_taken = not self._unfinished and (
            bool(self._finished) or self._is_confirmed or not self._args.once
        )
        if has_sent and has_taken and not self._has_lost_input:
            return []
        if is_stopped:
            return ["stopped before the end of the input"]
        return [f"the peer left before the end of {'our' if has_taken else 'its'} input"]

    def observe(self, event: Notice) -> None:
        """Each event, once all before it has been written."""
        args = self._args
        match event:
            case Incomplete(peer, reason) if not self._is_transfer:
                self._stderr.say(f"peer {peer.name} left: {reason}")
            case _ if not self._is_transfer and not args.raw:
                return
            case Linked(peer):
                self._meet(peer)
            case Incomplete(peer, reason):
                self._incomplete = reason
                if args.peer is None and not args.once:  # a listener may have other receivers
                    self._unfinished.discard(peer)
            case Skipped(peer, count) | Dropped(peer, _, count) if count and args.exit_on_eof:
                self._left_short.add(peer.name)
            case Finished(peer) if self._is_transfer:
                self._note_finished(peer)
            case Disconnected(peer, reason) if self._is_transfer:
                self._note_lost(peer, reason)
        self._changed.set()
        self._changed = trio.Event()

    def _meet(self, peer: Peer) -> None:
        args = self._args
        if args.raw and self._feeder is not None:
            # Parts of lines would be mixed with others', or shown as lines, by any other peer.
            takes_parts = peer.raw and (args.once or peer.once)
            is_only_peer = args.peer is not None or args.once
            self._all_take_parts = takes_parts and (self._all_take_parts or is_only_peer)
            self._feeder.pass_bytes(self._all_take_parts)
        if self._is_transfer and peer not in self._finished:
            self._has_met_once_peer |= peer.once
            for gone in self._unfinished.difference(self._peers()):
                self._stop_waiting_for(gone)
            if peer.will_finish or (args.once and not peer.once):
                self._unfinished.add(peer)
            else:
                self._unfinished.discard(peer)

    def _note_finished(self, peer: Peer) -> None:
        self._unfinished.discard(peer)
        self._finished.add(peer)
        self._leaving.add(peer)
        if self._feeder is not None and self._args.once and not self._args.exit_on_eof:
            # A pipe that is open and silent is no input, unless the peer came only to fetch.
            has_sent = self._endpoint.statistics().messages_received > 0
            self._feeder.stop_at_eof(or_if_unused=has_sent)

    def _note_lost(self, peer: Peer, reason: Reason) -> None:
        if peer.plain and self._args.exit_on_eof and reason is not Reason.CLOSED:
            now = self._endpoint.statistics()
            if now.messages_sent > now.unconfirmed_messages:  # some of it may have been in flight
                self._left_short.add(peer.name)
        if peer.plain:  # it has no other way to finish, and `Incomplete` comes if it was cut off
            self._note_finished(peer)
        if peer.plain or reason is Reason.FINISHED:
            self._leaving.discard(peer)
        elif peer not in self._peers():
            if not self._args.once and peer in self._unfinished:
                self._stop_waiting_for(peer)
        elif reason is Reason.TIMED_OUT and (self._args.once or peer.once) and not self._args.peer:
            seconds = (self._args.keep_absent_ms or defaults.KEEP_ABSENT * 1000) / 1000
            self._stderr.say(
                f"waiting up to {seconds:g}s (--keep-absent-ms) for {peer.name} to resume"
            )

    def _stop_waiting_for(self, peer: Peer) -> None:
        self._unfinished.remove(peer)
        self._has_lost_input |= not self._args.once  # whose place goes only if it is unused

    def _peers(self) -> list[Peer]:
        return [each.peer for each in self._endpoint.statistics().peers]

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()
