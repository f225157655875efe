"""`--expose` and `--forward`, beside a daemon's other work."""

import contextlib
from argparse import Namespace
from collections import Counter
from typing import Final

import trio

from ... import Endpoint
from ...forwarding import Forwarder, Trouble, Troubles, expose, open_forwarder
from ..failure import cannot_listen
from ..text.stderr import Stderr

_QUIET: Final = 5.0
_MAX_KINDS: Final = 20  # in that time


class Ports:
    def __init__(self, args: Namespace, endpoint: Endpoint, stderr: Stderr) -> None:
        self._args = args
        self._endpoint = endpoint
        self._stderr = stderr
        self._troubles = Troubles()
        self._forwarders: list[Forwarder] = []

    async def bind(self, stack: contextlib.AsyncExitStack) -> None:
        """Raises Failure."""
        for address, peer, name in self._args.forward:
            block = open_forwarder(self._endpoint, address, name, self._troubles, to=peer)
            try:
                self._forwarders.append(await stack.enter_async_context(block))
            except OSError as error:
                raise cannot_listen(address, error) from None
            service = name if peer is None else f"{peer}/{name}"
            self._stderr.say(f"forwarding {self._forwarders[-1].address} to {service}")

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for exposed in self._args.expose:
                nursery.start_soon(expose, self._endpoint, exposed, self._troubles)
            for forwarder in self._forwarders:
                nursery.start_soon(forwarder.run)
            await self._report()

    async def _report(self) -> None:
        """A trouble is said at once, and its repeats are then counted for a while."""
        repeats: Counter[Trouble | None] = Counter()
        while True:
            self._say(first := await anext(self._troubles))
            repeats[first] = 0
            with trio.move_on_after(_QUIET):
                async for trouble in self._troubles:
                    if trouble in repeats or len(repeats) >= _MAX_KINDS:
                        repeats[trouble if trouble in repeats else None] += 1
                    else:
                        self._say(trouble)
                        repeats[trouble] = 0
            for each, count in (+repeats).items():
                self._say(each, f" ({count} more)")
            repeats.clear()

    def _say(self, trouble: Trouble | None, more: str = "") -> None:
        if trouble is None:
            return self._stderr.say(f"other connections failed too{more}")
        peer = "" if trouble.peer is None else f" (peer {trouble.peer})"
        self._stderr.say(f"a connection to {trouble.name}{peer} failed: {trouble.reason}{more}")
