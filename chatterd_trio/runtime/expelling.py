"""The task that ends links when a reload of the TLS files bars their peers."""

import contextlib
from typing import Final

import trio

from ..core.link import Link
from ..core.session import Session
from ..transport.tls import Tls
from .station import Station

_CHECKS_PER_TURN: Final = 32


async def expel_the_barred(station: Station, tls: Tls | None) -> None:
    if tls is None:
        return
    node, token, reloads = station.node, trio.lowlevel.current_trio_token(), trio.Semaphore(0)

    def on_reload() -> None:
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(reloads.release)

    with tls._watched(on_reload):
        while True:
            await reloads.acquire()
            everyone: list[Link | Session] = [*node.switchboard.unjoined, *node.role.links()]
            for count, whom in enumerate(everyone):
                node.switchboard.expel_if_barred(whom, station.now())
                station.carry_out_soon()
                if count % _CHECKS_PER_TURN == 0:
                    await trio.lowlevel.checkpoint()
