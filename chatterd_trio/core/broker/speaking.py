"""The way into the log. Each message goes in once, whichever listeners it is given to.

All that one speaker says under one origin is a chain, with a subject of its own. An entry is added
only if the chain's last is still the one that we know of. If it is not, we look at what is, and
leave out the messages that it shows to be there. That one rule covers a speaker that has moved, a
listener that was paused, and an answer that got lost.

What waits here still counts against its speaker's credit, which bounds it.
"""

import hashlib
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator
from typing import Final, NamedTuple

from ...wire import entries, records
from ...wire.entries import Head
from ...wire.frames import to_bytes
from ...wire.records import Record
from ..delivery import Delivery
from ..events import Finished
from ..log import Position
from .log import BrokerLog

_MAX_AHEAD: Final = 8 << 20  # of our own reading
_MAX_AT_ONCE: Final = 1024
_MAX_CHAINS: Final = 65536


class Said(NamedTuple):
    record: Record
    voice: bytes
    source: str = ""
    then: Delivery | Finished | None = None  # what is settled once it is in the log


class _Chain(NamedTuple):
    last: int  # the number of its last entry, 0 if it has none, or -1 if we must look
    end: int  # the number of its first message that is not in the log


class Draft(NamedTuple):
    chain: str
    lane: Hashable
    expected: int
    head: Head
    content: bytes


def _chain_of(record: Record) -> str:
    return hashlib.blake2b(record.origin + record.speaker, digest_size=16).hexdigest()


class Speaking:
    def __init__(self, own_id: bytes, log: BrokerLog) -> None:
        self._id = own_id
        self._log = log
        self._lanes: OrderedDict[Hashable, deque[Said]] = OrderedDict()  # which take turns
        self._chains: OrderedDict[str, _Chain] = OrderedDict()
        self._unread: deque[tuple[int, int, int]] = deque()  # our entries: number, cost, messages
        self._unread_cost = self.unread_messages = 0
        self._max_ahead = min(_MAX_AHEAD, log.lead // 4)
        self.last_number = 0  # all that has been settled is in entries up to this
        self.settled: list[Said] = []

    def add(self, said: Said) -> None:
        self._lanes.setdefault((said.voice, said.source), deque()).append(said)
        if not said.record.count:
            self._settle((said.voice, said.source))

    def waiting(self, voice: bytes) -> list[Record]:
        return [said.record for said in self._lanes.get((voice, ""), ())]

    def take_settled(self) -> list[Said]:
        settled, self.settled = self.settled, []
        return settled

    def has_work(self, needed: Position, *, is_more_coming: bool) -> bool:
        """`needed` is the oldest that a holder at any listener needs."""
        if not (self._lanes or is_more_coming):
            return False
        end, unread = self._log.end, self._unread
        while unread and unread[0][0] < end.number:
            _, cost, messages = unread.popleft()
            self._unread_cost -= cost
            self.unread_messages -= messages
        is_held_up = needed.number < end.number and end.cost - needed.cost >= self._log.lead
        return self._unread_cost < self._max_ahead and not is_held_up

    # Looking

    def _fronts(self) -> Iterator[tuple[Hashable, str]]:
        for _, (key, lane) in zip(range(_MAX_AT_ONCE), self._lanes.items(), strict=False):
            yield key, _chain_of(lane[0].record)

    def chains_to_look_at(self) -> dict[str, Hashable]:
        unknown = _Chain(-1, 0)
        return {c: key for key, c in self._fronts() if self._chains.get(c, unknown).last < 0}

    def note_last(self, chain: str, lane: Hashable, number: int, head: Head | None) -> None:
        """JetStream may have let go of what we know to have been there."""
        known = self._chains.pop(chain, _Chain(0, 0))
        self._chains[chain] = _Chain(
            number, max(known.end, head.number + head.message_count if head else 0)
        )
        if len(self._chains) > _MAX_CHAINS:
            self._chains.popitem(last=False)
        self.last_number = max(self.last_number, number)
        self._settle(lane)

    def _settle(self, key: Hashable) -> None:
        """Take from a lane what is in the log."""
        lane = self._lanes.get(key, deque())
        while lane:
            record = lane[0].record
            chain = self._chains.get(_chain_of(record))
            there = min(chain.end - record.number, record.count) if chain else 0
            if record.count and there <= 0:
                return
            if 0 < there < record.count:
                self.settled.append(lane[0]._replace(record=record.before(there), then=None))
                lane[0] = lane[0]._replace(record=record.after(there))
                return
            self.settled.append(lane.popleft())
        self._lanes.pop(key, None)

    # Adding

    def draft(self, max_entry: int) -> list[Draft]:
        """At most one for each lane. Until its fate is noted, its chain is in doubt."""
        drafts: list[Draft] = []
        size, free = min(max_entry * 7 // 8, self._max_ahead), self._max_ahead
        for key, chain in list(self._fronts()):
            self._settle(key)  # another lane may have shown some of it to be there
            known, lane = self._chains.get(chain), self._lanes.get(key)
            if not (known and known.last >= 0 and lane and _chain_of(lane[0].record) == chain):
                continue
            self._chains[chain] = known._replace(last=-1)
            self._lanes.move_to_end(key)
            record = _batch(lane, size, max_entry)
            content = entries.content_of(record, lane[0].source)
            drafts.append(Draft(chain, key, known.last, self._head(lane[0], record), content))
            if (free := free - record.cost) <= 0:
                break
        return drafts

    def _head(self, said: Said, record: Record) -> Head:
        end = self._log.end
        return Head(
            record.kind,
            0,
            end.cost + self._unread_cost,
            end.messages + self.unread_messages,
            self._log.history_from,
            self._id,
            said.voice,
            record.origin,
            record.number,
            record.count,
            len(record.speaker),
            len(to_bytes(said.source)),
        )

    def note_added(self, draft: Draft, number: int) -> None:
        cost = len(draft.content) + records.OVERHEAD
        self._unread.append((number, cost, draft.head.message_count))
        self._unread_cost += cost
        self.unread_messages += draft.head.message_count
        self.note_last(draft.chain, draft.lane, number, draft.head)


def _batch(lane: deque[Said], size: int, max_entry: int) -> Record:
    """One record of about `size` bytes, from the front of the lane."""
    first = lane[0]
    if first.record.cost > max_entry and len(pieces := first.record.pieces(size)) > 1:
        lane[0] = first._replace(record=pieces.pop())
        lane.extendleft(first._replace(record=each, then=None) for each in reversed(pieces))
    run: list[Record] = []
    for said in lane:
        size -= len(said.record.body)
        if run and not (size >= 0 and records.follows(said.record, run[-1])):
            break
        run.append(said.record)
    return run[0] if len(run) == 1 else records.joined(run)
