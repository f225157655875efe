"""Messages that come a second time, because one end has restarted. The user sees each once.

A repeat is confirmed like any other message, and so only when the user has dealt with its first
coming. Until then a gate holds back all the confirmations of its inlet, since those are one count.
"""

import itertools
from collections import OrderedDict
from collections.abc import Iterator
from typing import Final

from ..wire.records import LINES, Record, of_lines
from .delivery import Dealt, Delivery, Series
from .inlet import Inlet
from .messages import Origin

MAX_SERIES: Final = 100_000

Key = tuple[str, bytes]  # with the sender's name, so that none can speak for another's numbers


class _Gate:
    def __init__(self) -> None:
        self.held: list[Dealt] = []
        self._earlier = 0  # messages of its inlet that came before the last repeat
        self._awaited: dict[Series, int] = {}

    def add_repeat(self, repeat: Delivery) -> None:
        record = repeat.record
        self.held.append((repeat, record.count, repeat.confirm(record.count)))
        self._earlier = repeat.inlet.outstanding
        self._awaited[repeat.series] = record.number + record.count

    def hold(self, dealt: Dealt) -> None:
        self.held.append(dealt)
        self._earlier -= dealt[1]

    @property
    def is_open(self) -> bool:
        return self._earlier <= 0 and all(each.dealt >= end for each, end in self._awaited.items())


class Repeats:
    def __init__(self, known: dict[Key, tuple[int, int]] | None) -> None:
        """`known` is what earlier processes have dealt with, or None if nothing is stored."""
        self._series: OrderedDict[Key, Series] = OrderedDict(
            (key, Series(key[0], Origin(key[1]), *span)) for key, span in (known or {}).items()
        )
        self.gates: dict[Inlet, _Gate] = {}
        self.changed: dict[Key, None] | None = None if known is None else {}

    def series(self, sender: str, record: Record, source: str | None) -> Series:
        key, table = (sender, record.origin), self._series
        if (series := table.get(key)) is None or series.origin.source != source:
            span = (series.low, series.dealt) if series else (record.number, record.number)
            table[key] = series = Series(sender, Origin(record.origin, source), *span)
            if len(table) > MAX_SERIES:
                self._note(table.popitem(last=False)[0])
        table.move_to_end(key)
        return series

    def sift(self, whole: Delivery) -> Iterator[Delivery]:
        """For a delivery that begins below its series' `high`: the parts that are to be shown."""
        series, record = whole.series, whole.record
        if record.kind == LINES and of_lines(record.body).count != record.count:
            whole.inlet.count(record.count)
            yield whole  # it cannot be cut by a false count, which so harms only its sender
            return
        cuts = sorted(
            {0, record.count}
            | {min(max(at - record.number, 0), record.count) for at in (series.low, series.high)}
        )
        for start, stop in itertools.pairwise(cuts):
            number, cost = record.number + start, whole.cost * (stop == record.count)
            is_repeat = series.low <= number < series.high
            if is_repeat:
                part = Record(record.kind, count=stop - start).tag(record.origin, number)
            else:
                part = record.after(start).before(stop - start)
            delivery = Delivery(whole.link, whole.inlet, series, part, cost, is_credited=True)
            if is_repeat:
                self.gates.setdefault(whole.inlet, _Gate()).add_repeat(delivery)
                continue
            if number >= series.high:
                series.add(delivery)
            whole.inlet.count(part.count)
            yield delivery

    def review(self, series: Series) -> None:
        """The user has dealt with some of it."""
        series.review()
        if self.changed is not None and (key := (series.sender, series.origin.id)) in self._series:
            self.changed[key] = None

    def through_gates(self, dealt: list[Dealt]) -> list[Dealt]:
        """What peers may be told now."""
        passed = []
        for each in dealt:
            if gate := self.gates.get(each[0].inlet):
                gate.hold(each)
            else:
                passed.append(each)
        for inlet in [inlet for inlet, gate in self.gates.items() if gate.is_open]:
            passed += self.gates.pop(inlet).held
        return passed

    def _note(self, key: Key) -> None:
        if self.changed is not None:
            self.changed[key] = None

    def take_changes(self) -> dict[Key, tuple[int, int] | None]:
        """For the store: what has been dealt with, or None for a series that is forgotten."""
        changes: dict[Key, tuple[int, int] | None] = {}
        for key in self.changed or ():
            if (series := self._series.get(key)) is None:
                changes[key] = None
            elif series.dealt > series.low:
                changes[key] = series.low, series.dealt
        if self.changed:
            self.changed = {}
        return changes
