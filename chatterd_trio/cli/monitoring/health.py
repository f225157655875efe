"""Whether the daemon is doing its job. Each answer is worked out when it is asked for."""

from collections.abc import Callable
from typing import Final

import trio

from ... import Connector, Endpoint, Listener
from ..text.quantities import format_duration

_OUTPUT_PATIENCE: Final = 3.0
_TIMEOUTS_WITHOUT_LINK: Final = 3


class Health:
    def __init__(
        self, endpoint: Endpoint, output_trouble: Callable[[float], str | None], max_backoff: float
    ) -> None:
        self._endpoint = endpoint
        self._output_trouble = output_trouble
        self._link_patience = _TIMEOUTS_WITHOUT_LINK * endpoint.timeout + max_backoff
        self._started_at = trio.current_time()

    def problems(self) -> list[str]:
        found = self._output_trouble(_OUTPUT_PATIENCE), self._store_trouble(), self._link_trouble()
        return list(filter(None, found))

    def _store_trouble(self) -> str | None:
        if isinstance(self._endpoint, Listener) and self._endpoint.nats_failing:
            return f"cannot reach the room: {self._endpoint.nats_failing}"
        if (spool := self._endpoint.spool) is None:
            return None
        if spool.failing:
            return f"cannot write to the state directory: {spool.failing}"
        return "the spool is full" if spool.is_full else None

    def _link_trouble(self) -> str | None:
        if not isinstance(self._endpoint, Connector):
            return None
        # By what was last heard, since a listener that joins and then refuses is no link.
        [peer] = self._endpoint.each_peer()
        away = (
            trio.current_time() - self._started_at if peer.last_heard is None else peer.last_heard
        )
        return f"no link for {format_duration(away)}" if away >= self._link_patience else None
