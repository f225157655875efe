"""The task that ends links when a reload of the TLS files bars their peers."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Final, TypeVar

import trio

from ..core.session import Session
from ..transport.tls import Tls
from .station import Station

_CHECKS_PER_TURN: Final = 32

T = TypeVar("T")


async def expel_the_barred(station: Station, tls: Tls | None) -> None:
    if tls is None:
        return
    node, token, reloads = station.node, trio.lowlevel.current_trio_token(), trio.Semaphore(0)

    board = node.switchboard

    def expel(session: Session) -> None:
        board.expel_if_barred(session, station.now())

    def on_reload() -> None:
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(reloads.release)

    with tls._watched(on_reload):
        while True:
            await reloads.acquire()
            # By connection, since one may move to another link while others have their turn.
            await _check_each(station, board.sessions, expel)
            await _check_each(station, node.role.links(), board.reset_streams_if_barred)


async def _check_each(station: Station, items: Iterable[T], check: Callable[[T], None]) -> None:
    for count, item in enumerate(list(items), 1):
        check(item)
        station.carry_out_soon()
        if count % _CHECKS_PER_TURN == 0:
            await trio.lowlevel.checkpoint()
