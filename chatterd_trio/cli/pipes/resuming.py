"""With `--state`, a file on stdin is not sent twice: it is copied, or goes on from its place."""

from argparse import Namespace
from typing import Final

import trio

from ... import Endpoint, Peer, StreamError, defaults
from ...files import CopyError, CopyReceiver, InputPlace, send_copy, takes_copies
from ..failure import Failure
from ..text.stderr import Stderr

_POLL: Final = 0.02


class Resuming:
    def __init__(self, args: Namespace, endpoint: Endpoint, stderr: Stderr) -> None:
        self._args = args
        self._endpoint = endpoint
        self._stderr = stderr
        self._receiver: CopyReceiver | None = None
        self._has_sent = False
        self._leftover_bytes = endpoint.statistics().unconfirmed_bytes

    @property
    def problems(self) -> list[str] | None:
        """Those of a copy that has come to its end, one way or the other."""
        receiver = self._receiver
        if receiver is not None and receiver.error is not None:
            return [str(receiver.error)]
        return [] if self._has_sent or (receiver is not None and receiver.is_whole) else None

    async def send_as_copy(self) -> bool:
        """Returns False, having sent nothing, if the peer takes no copies. Raises Failure."""
        # Lines that are on their way from the spool belong in the output too.
        args = self._args
        may_copy = (
            args.raw and args.message is None and not (self._leftover_bytes or args.json_input)
        )
        while may_copy and takes_copies(peer := await self._some_peer()):
            try:
                await send_copy(self._endpoint, 0, to=peer)
                self._has_sent = True
                return True
            except CopyError as error:
                raise Failure(str(error)) from None
            except StreamError:  # it has left, and another may come
                await trio.sleep(_POLL)
        return False

    async def receive_copy(self) -> None:
        """Raises Failure."""
        self._receiver = CopyReceiver(self._endpoint, self._args.output)
        try:
            await self._receiver.run()
        except CopyError as error:
            raise Failure(str(error)) from None
        await trio.sleep(defaults.LINGER)  # the sender's goodbye closes the endpoint

    async def find_place(self) -> InputPlace:
        endpoint = self._endpoint
        assert endpoint.spool is not None
        place = InputPlace(0, endpoint.spool)
        if not place.earlier:
            return place
        waiting = self._leftover_bytes
        if self._args.exit_on_eof and (await self._some_peer()).once:
            if not waiting:  # an earlier receiver has had all that was read, and this one has not
                return place
            if waiting < place.earlier or place.is_within_line:
                raise Failure(
                    "an earlier run stopped within this file, and the receiver takes only a whole"
                    " one: start again with a new state directory"
                )
        place.go_on()
        self._stderr.say(f"an earlier run has read {place.earlier} bytes of stdin: going on there")
        return place

    async def _some_peer(self) -> Peer:
        """One that has shown what it is, of which no event tells if its JOIN came alone."""
        while True:
            for each in self._endpoint.statistics().peers:
                if each.linked and (each.round_trip is not None or each.peer.plain):
                    return each.peer
            await trio.sleep(_POLL)
