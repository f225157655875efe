"""A connection's writing side. One write is in progress at a time, so a frame is never torn.

While none is, any task may begin one. What the stream does not take at once is the writer's.
"""

from typing import Final

import trio

from ..core.session import PING, Phase, Session
from ..core.switchboard import Switchboard
from ..transport.prompt_stream import PromptStream
from ..wire.frames import Piece
from .silence import Silence
from .trace import Trace
from .waking import Wakeup

_WRITE_BYTES: Final = 1 << 20
_BARE_PING: Final[list[Piece]] = [PING]


class Outlet:
    __slots__ = (
        "_has_failed",
        "_is_blocked",
        "_scope",
        "_wakeup",
        "beat_period",
        "session",
        "silence",
        "stream",
        "trace",
    )

    def __init__(
        self, stream: PromptStream, session: Session, silence: Silence, scope: trio.CancelScope
    ) -> None:
        self.stream = stream
        self.session = session
        self.silence = silence
        self._scope = scope
        self.trace = Trace.if_enabled(session.address)
        self._is_blocked = self._has_failed = False
        self._wakeup = Wakeup()
        self.beat_period: float | None = None  # on which the heartbeat has it

    def note_period(self, period: float | None) -> None:
        self.beat_period = period

    def attend(self, switchboard: Switchboard, now: float) -> None:
        """The core has something for this connection."""
        session = self.session
        if not session.is_open and session.phase is Phase.ENDED:
            self._scope.cancel()
        elif not self._is_blocked:
            pieces = switchboard.next_frames(session, _WRITE_BYTES, now)
            if (not pieces or self._begin(pieces)) and session.phase is not Phase.CONFIRMING:
                switchboard.written(session, now)
                if not session.is_open:
                    self._wakeup.wake()

    def beat(self, now: float) -> bool:
        """Returns whether the PING is left for `attend`."""
        if self.session.beat(now, can_write=not self._is_blocked):
            self._begin(_BARE_PING)
            return False
        return True

    def _begin(self, pieces: list[Piece]) -> bool:
        if self.trace is not None:
            self.trace.wrote(pieces)
        try:
            if self.stream.begin_send(pieces):
                return True
            self._is_blocked = True
        except trio.BrokenResourceError:  # the reader finds the same
            self._is_blocked = self._has_failed = True
        self._wakeup.wake()
        return False

    # For the writer

    async def wait_until_blocked(self) -> bool:
        """Returns False when all is said. Raises trio.BrokenResourceError if a write has failed."""
        session = self.session
        while not self._is_blocked and (session.is_open or session.has_output):
            await self._wakeup.wait()
        if self._has_failed:
            raise trio.BrokenResourceError
        return self._is_blocked

    def unblock(self, switchboard: Switchboard, now: float) -> None:
        self._is_blocked = False
        switchboard.written(self.session, now)
        switchboard.touch(self.session)
