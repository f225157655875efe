"""Queueing messages: finding their target, waiting for space, and adding them in one step.

Nothing waits behind that step, so a call that is cancelled has sent nothing.
"""

import functools
import os
import weakref
from typing import Final

import trio

from ..core.batching import cut_between_messages
from ..core.link import Link
from ..core.node import Life
from ..core.peer import Peer
from ..runtime.station import Station

To = Peer | str | None

_OPEN: Final = Life.OPEN  # an enum's members are slow to look up
_senders: "weakref.WeakSet[Sender]" = weakref.WeakSet()


def _disown_all() -> None:
    for sender in _senders:
        sender.disown()


os.register_at_fork(after_in_child=_disown_all)


class Sender:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._node = station.node
        self.is_inherited = False
        _senders.add(self)

    def disown(self) -> None:
        self.is_inherited = True
        self._node.outgoing.batch.forbid()

    def check_process(self) -> None:
        if self.is_inherited:
            raise RuntimeError(
                "this link belongs to the parent process and does not run after a fork:"
                " open a link in the child"
            )

    @property
    def is_open(self) -> bool:
        return self._node.life is _OPEN and not self.is_inherited

    def check_open(self) -> None:
        if not self.is_open:
            self.check_process()
            raise trio.ClosedResourceError("this endpoint sends no more messages")

    def target(self, to: To) -> Link | None:
        if self.is_inherited or self._node.life is not _OPEN:
            self.check_open()
        try:
            return self._node.role.target(to, self._station.now())
        except (KeyError, TypeError):
            raise no_such_peer(to) from None

    async def wait_for_space(self, to: To, size: int) -> Link | None:
        station, find_target = self._station, functools.partial(self.target, to)
        while self._node.backpressure.obstacle(target := find_target(), size):
            await station.host.in_trio(station.wait_for_space, find_target, size)
        return target

    def make_space(self, to: To, size: int) -> Link | None:
        """Raises trio.WouldBlock."""
        backpressure, target = self._node.backpressure, self.target(to)
        if obstacle := backpressure.obstacle(target, size):
            backpressure.make_space(obstacle, target, self._station.now())
            self._station.carry_out_soon()
            if backpressure.obstacle(target, size):
                raise trio.WouldBlock
        return target

    def add_one(self, target: Link | None, to: To, data: bytes, size: int) -> None:
        node, now = self._node, self._station.now()
        node.outgoing.add(target, [data], size, now, lines=False)
        self._station.carry_out_send(now, is_for_all=target is None)
        if node.outgoing.batch.size:
            node.outgoing.batch.allow(to, node.backpressure.free_bytes(target))

    def add_messages(self, target: Link | None, messages: list[bytes], now: float) -> None:
        for run, size in cut_between_messages(messages):
            self._node.outgoing.add(target, run, size, now, lines=False)

    def add_lines(self, target: Link | None, runs: list[bytes], now: float) -> None:
        for run in runs:
            self._node.outgoing.add(target, [run], len(run), now, lines=True)


def no_such_peer(to: object) -> ValueError:
    return ValueError(
        f"`to` must be a Peer from this endpoint's events, or the name of one, not {to!r}."
        " A connector's only peer is its listener."
    )
