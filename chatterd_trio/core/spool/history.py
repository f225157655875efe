"""A room's history on disk: the ends of its shared logs, which are spared from trimming."""

from ...wire.earlier import Earlier
from ..history import History
from .changes import Row
from .logs import Logs
from .reader import Reader


class StoredHistory:
    def __init__(self, logs: Logs, recent: list[Row], max_bytes: int) -> None:
        self._logs = logs
        self._history = History[Row](max_bytes)
        for row in sorted(recent, key=lambda row: row.order):
            self.add(row)

    def add(self, row: Row) -> None:
        logs = self._logs
        if (log := logs.by_id[row.log]).spared_from is None:
            log.spare_from(row.at)
        for gone in self._history.add(row, row.said_at):
            (log := logs.by_id[gone.log]).spare_from(gone.at.behind(gone.record))
            logs.trim(log)

    def last(self, count: int, reader: Reader) -> Earlier | None:
        places = {cursor.log.id: cursor.confirmed.messages for cursor in reader.cursors()}
        return self._history.last(count, lambda row: places[row.log] - row.at.messages)
