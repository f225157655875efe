"""A room's log in a broker, with records of any size.

One that does not fit an entry goes ahead in parts, each of which names the one before. Only its
last entry is in the speaker's chain, and has its place in the room's order. So parts that a
listener's death leaves behind are never seen.
"""

from collections import OrderedDict
from typing import Final

from ..core.broker.log import Found
from ..core.broker.speaking import Draft
from ..wire import entries, records
from ..wire.entries import HEAD, Head
from ..wire.frames import ProtocolError
from .broker import Broker, Entry, Put, StreamKind

_PARTS: Final = "part"
_KEPT_PART_BYTES: Final = 2 * records.MAX_BODY


def _head(entry: Entry | None) -> Head | None:
    try:
        return entry and Head.parse(entry.data)
    except ProtocolError:
        return None


class LogClient:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._parts: OrderedDict[int, Entry] = OrderedDict()  # which have been read lately
        self._part_bytes = 0

    @property
    def max_content(self) -> int:
        return self._broker.max_bytes - HEAD.size

    async def last(self, chains: list[str]) -> list[tuple[int, Head | None]]:
        found = await self._broker.last(StreamKind.LOG, chains)
        return [(entry.number if entry else 0, _head(entry)) for entry in found]

    async def head_at(self, number: int) -> Head | None:
        return _head(await self._broker.get(number))

    async def add(self, drafts: list[Draft]) -> list[int | None]:
        """See Broker.put."""
        puts, step = [], self.max_content
        for chain, _, expected, head, content in drafts:
            rest = memoryview(content)
            while len(rest) > step:
                part = head._replace(kind=entries.PART).with_bytes(rest[:step])
                [number] = await self._broker.put(StreamKind.LOG, [Put(_PARTS, None, part)])
                head, rest = head._replace(earlier_part=number or 0), rest[step:]
            puts.append(Put(chain, expected, head.with_bytes(rest)))
        return await self._broker.put(StreamKind.LOG, puts)

    async def read(self, number: int) -> list[Found]:
        """See Broker.read."""
        found = []
        for entry in await self._broker.read(number):
            content: memoryview | None = memoryview(entry.data)[HEAD.size :]
            if (head := _head(entry)) and head.kind == entries.PART:
                self._keep(entry)
            elif head and head.earlier_part:
                content = await self._gather(entry)
            found.append(Found(entry.number, entry.at, head, content))
        return found

    async def read_recent(self, last: int, *, has_history: bool) -> tuple[int, list[Found]]:
        """Up to the entry `last`: a history's worth, or just that one. Also says where from."""
        if (head := await self.head_at(last) if last else None) is None:
            return last + 1, []
        start = min(max(head.history_from, 1), last) if has_history else last
        found: list[Found] = []
        while (number := found[-1].number + 1 if found else start) <= last:
            if not (more := await self.read(number)):
                raise ConnectionError("it did not give the end of the log")
            found += more
        return start, found

    def _keep(self, part: Entry) -> None:
        if self._parts.setdefault(part.number, part) is part:
            self._part_bytes += len(part.data)
        while self._part_bytes > _KEPT_PART_BYTES:
            self._part_bytes -= len(self._parts.popitem(last=False)[1].data)

    async def _gather(self, entry: Entry) -> memoryview | None:
        pieces, size = [], 0
        while (
            (head := _head(entry)) and head.earlier_part < entry.number and size <= _KEPT_PART_BYTES
        ):
            pieces.append(memoryview(entry.data)[HEAD.size :])
            size += len(entry.data)
            if not head.earlier_part:
                return memoryview(b"".join(reversed(pieces)))
            if part := self._parts.pop(head.earlier_part, None):
                self._part_bytes -= len(part.data)
            elif (part := await self._broker.get(head.earlier_part)) is None:
                break
            entry = part
        return None
