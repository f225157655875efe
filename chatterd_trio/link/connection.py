"""One connection's tasks. The session says what the bytes mean; this file only moves them.

    connection nursery
    ├── reader      under trio.move_on_at(last traffic + timeout): its expiry is the peer's death
    ├── heartbeat   on an anchored schedule; a listener has one for all its connections
    └── writer      the only task that writes to the stream

Any of them, or anyone else, ends the connection with `session.end(reason)`. The first reason wins.
"""

import math
from typing import Final

import trio

from ..transport.tcp import explain
from ..wire.frames import ProtocolError
from .events import Reason
from .session import Session
from .waking import second_look

_MIN_READ: Final = 4 << 10
_MAX_READ: Final = 1 << 20
_PARTING_WAIT: Final = 0.25


async def run_connection(
    stream: trio.abc.Stream, session: Session, *, join_by: float, own_heartbeat: bool
) -> None:
    """Run until `session.ending` is set. The caller closes the stream, forcefully."""
    try:
        async with trio.open_nursery() as nursery:
            session.begin(nursery.cancel_scope)
            if own_heartbeat:
                nursery.start_soon(session.station.heartbeat.run)
            nursery.start_soon(_write, stream, session)
            await trio.lowlevel.checkpoint()  # our JOIN goes out even to a peer that we will reject

            deadline, last_chance = join_by, None
            while not session.ending:
                with trio.move_on_at(deadline) as session.silence:
                    await _read(stream, session)
                    await trio.sleep_forever()  # after a hang-up, only the deadline declares death
                deadline, now = session.silence.deadline, trio.current_time()
                if now < deadline:
                    continue  # traffic came in the very step in which the scope expired
                later = second_look(deadline, now)
                if later is None or deadline == last_chance or session.hang_up:
                    session.time_out()
                else:
                    deadline = last_chance = later
    finally:
        session.end(Reason.CLOSED)


async def _read(stream: trio.abc.Stream, session: Session) -> None:
    inbox, timeout = session.station.inbox, session.station.settings.timeout
    size = _MIN_READ
    try:
        while not session.hang_up:
            if session.brought_loose and inbox.is_full:
                # The peer is not silent while it is we who are not listening.
                session.silence.deadline, size = math.inf, _MIN_READ
                while inbox.is_full:
                    await inbox.room.park()
                session.silence.deadline = trio.current_time() + timeout
            data = await stream.receive_some(size)
            if not data:
                session.hung_up("it closed the connection")
                return
            session.receive(bytes(data))
            if session.link is not None:  # until then, the deadline from the dial stands
                session.silence.deadline = trio.current_time() + timeout
            size = min(max(4 * len(data), _MIN_READ), _MAX_READ)
    except trio.BrokenResourceError as error:
        session.hung_up(explain(error).lower())
    except ProtocolError as error:
        session.end(Reason.PROTOCOL_ERROR, str(error))


async def _write(stream: trio.abc.Stream, session: Session) -> None:
    try:
        while True:
            if data := session.outgoing():
                await stream.send_all(data)
                session.written()
            if session.has_output:
                continue
            if session.hang_up or session.parting:
                break
            await session.wakeup.wait()
        if session.parting:
            # Let the peer close first: a close with unread input resets what we last wrote.
            transport = stream.transport_stream if isinstance(stream, trio.SSLStream) else stream
            if isinstance(transport, trio.abc.HalfCloseableStream):
                await transport.send_eof()
            await trio.sleep(_PARTING_WAIT)
            session.end(*session.parting)
        else:
            await trio.aclose_forcefully(stream)
    except trio.BrokenResourceError:
        pass  # the reader finds the same, after whatever the peer had sent before
