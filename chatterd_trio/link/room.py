"""A listener's relay: what one member says goes to the others, and then to the listener's user.

Everything passes through one queue, so all members see one order. What waits in it still counts
against its speaker's credit, which bounds the queue and slows the speaker down.
"""

from collections import deque

from ..transport.address import to_bytes
from ..wire import records
from ..wire.records import Record
from .dispatcher import Dispatcher
from .events import Finished
from .inbox import Delivery, Inbox
from .state import Link
from .waking import Wakeup


def _speaker(link: Link) -> bytes:
    return to_bytes(link.peer.name) or b"?"  # no speaker would mean the listener itself


class Room:
    def __init__(self, dispatcher: Dispatcher, inbox: Inbox) -> None:
        self._dispatcher = dispatcher
        self._inbox = inbox
        self._queue: deque[tuple[Link, Delivery | Finished | int]] = deque()
        self._wakeup = Wakeup()
        self._present: dict[Link, bytes] = {}

    def pass_on(self, link: Link, item: Delivery | Finished | int) -> None:
        """An int is the record kind of a change in presence."""
        self._queue.append((link, item))
        self._wakeup.set()

    def enter(self, link: Link) -> None:
        self.pass_on(link, records.JOINED)

    def leave(self, link: Link, *, timed_out: bool) -> None:
        self.pass_on(link, records.TIMED_OUT if timed_out else records.LEFT)

    async def run(self) -> None:
        while True:
            if not self._queue:
                await self._wakeup.wait()
            elif (retry_at := self._dispatcher.make_room_to_relay(self._queue[0][0])) is not None:
                await self._dispatcher.wait_for_change(retry_at)
            else:
                self._pass_one()

    def drain(self) -> None:
        """Pass on all that waits, room or not, because the listener is closing."""
        while self._queue:
            self._pass_one()

    def _pass_one(self) -> None:
        link, item = self._queue.popleft()
        if isinstance(item, Delivery):
            self._dispatcher.seal()  # what the listener said earlier goes first
            self._dispatcher.share(item.record.spoken_by(_speaker(link)), speaker=link)
            self._inbox.put(item)
        elif isinstance(item, Finished):
            self._inbox.post(item)
        else:
            self._change_presence(link, item)

    def _change_presence(self, link: Link, kind: int) -> None:
        was_present = self._present.pop(link, None) is not None
        if kind == records.JOINED:
            if not link.outbox.dropped:
                others = records.pack_table(list(self._present.values()))
                self._dispatcher.queue((link,), Record(records.PRESENT, others))
            self._present[link] = _speaker(link)
        if was_present != (kind == records.JOINED):
            self._dispatcher.share(Record(kind, speaker=_speaker(link)), speaker=link)
