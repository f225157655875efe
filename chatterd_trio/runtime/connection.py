"""One connection's tasks. The core says what the bytes mean; this file only moves them.

    connection nursery
    ├── reader      under trio.move_on_at(last traffic + timeout): its expiry is the peer's death
    ├── heartbeat   on an anchored schedule; a listener has one for all its connections
    └── writer      finishes whatever could not be written at once

An ending is a value that the core gives the session. The outlet then cancels the nursery.
"""

from typing import Final

import trio

from ..core.events import Reason
from ..core.session import CLEAN_CLOSE, Phase, Session
from ..transport.prompt_stream import as_prompt
from ..transport.tcp import explain
from .outlet import Outlet
from .silence import Silence
from .station import Station

_MIN_READ: Final = 4 << 10
_MAX_READ: Final = 1 << 20
_PARTING_WAIT: Final = 0.25


async def run_connection(
    station: Station, stream: trio.abc.Stream, session: Session, *, join_by: float
) -> None:
    """Run until the session has ended. The caller closes the stream, forcefully."""
    silence = Silence(join_by, session)
    try:
        async with trio.open_nursery() as nursery:
            outlet = Outlet(as_prompt(stream), session, silence, nursery.cancel_scope)
            if station.node.role.dials:
                nursery.start_soon(station.beat)
            nursery.start_soon(_write, station, outlet)
            station.plug_in(outlet)
            await trio.lowlevel.checkpoint()  # our JOIN goes out even to a peer that we will reject

            while session.phase is not Phase.ENDED:
                with trio.move_on_at(silence.deadline) as scope:
                    silence.watch(scope)
                    await _read(station, outlet)
                    await trio.sleep_forever()  # after a hang-up, only the deadline declares death
                if session.link is not None:
                    silence.hear(outlet.stream.heard_at)
                if silence.has_run_out(station.now(), may_look_again=not session.hang_up):
                    station.node.switchboard.time_out(session, station.now())
                    station.carry_out()
    finally:
        station.end(session, Reason.CLOSED)


async def _read(station: Station, outlet: Outlet) -> None:
    node, session, silence = station.node, outlet.session, outlet.silence
    size, how = _MIN_READ, CLEAN_CLOSE

    def take(data: bytes) -> int:
        nonlocal size
        now, must_wait = station.now(), False
        if outlet.trace is not None:
            outlet.trace.read(data)
        if session.hear(data, now):
            must_wait = node.dialogue.receive(session, data, now) and node.incoming.is_full
            station.carry_out()
            size = min(max(4 * len(data), _MIN_READ), _MAX_READ)
        if session.link is not None:  # until then, the deadline from the dial stands
            silence.hear(now)
        return size if session.is_read and not must_wait else 0

    try:
        while session.is_read and await outlet.stream.feed(take, _MIN_READ, station.host.watch):
            with silence.suspended():  # the peer is not silent while we are not listening
                await station.wait_while_full()
    except trio.BrokenResourceError as error:
        how = explain(error).lower()
    node.switchboard.hung_up(session, how, station.now())
    station.carry_out()


async def _write(station: Station, outlet: Outlet) -> None:
    stream, session = outlet.stream, outlet.session
    try:
        while await outlet.wait_until_blocked():
            await stream.finish_send()
            outlet.unblock(station.node.switchboard, station.now())
            station.carry_out()
        if session.phase is Phase.PARTING:
            # Let the peer close first: a close with unread input resets what we last wrote.
            await stream.send_eof()
            await trio.sleep(_PARTING_WAIT)
            station.end(session, Reason.CLOSED)
        elif session.phase is Phase.HUNG_UP:
            await trio.aclose_forcefully(stream)
    except trio.BrokenResourceError:
        pass  # the reader finds the same, after whatever the peer had sent before
