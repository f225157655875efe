"""What `connect` and `listen` share in bringing an endpoint up: its terms, and its state."""

import contextlib
import functools
import os
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, NamedTuple

from ..core.events import Recovered
from ..core.store import OpenStore, in_memory
from ..core.terms import Terms
from ..runtime.station import Station
from ..wire.control import Feature
from .settings import Settings

if TYPE_CHECKING:
    from ..runtime.liaison import Liaison
    from ..store.directory import Opened
    from .state import Spool


class Footing(NamedTuple):
    terms: Terms
    open_store: OpenStore = in_memory
    opened: "Opened | None" = None
    path: str = ""
    liaise: "Callable[[Station], Liaison] | None" = None  # with NATS
    room_id: bytes | None = None

    def spool(self, station: Station) -> "Spool | None":
        if self.opened is None:
            return None
        from .state import Spool

        count = station.node.outgoing.count(station.now())["unconfirmed_messages"]
        if count or self.opened.is_copy:
            station.node.inbox.post(Recovered(count, self.opened.is_copy))
        return Spool(station, self.opened, self.path)


@contextlib.asynccontextmanager
async def footing(
    settings: Settings, terms: Terms, *, dials: bool, lets_absent_go: bool = False
) -> AsyncIterator[Footing]:
    """Raises StateError."""
    if settings.state is None:
        yield Footing(terms)
        return
    from ..core.spool.storage import SpoolStore, Stored
    from .state import opening

    path, has_history = os.fspath(settings.state), Feature.HISTORY in terms.features
    async with opening(path, dials=dials, has_history=has_history) as opened:
        stored = Stored(opened.contents, settings.spool_bytes, lets_absent_go)
        if settings.exactly_once and opened.lineage.run > 1:  # its output has that already
            terms = terms._replace(history=0, features=terms.features & ~Feature.WANTS_HISTORY)
        yield Footing(
            terms._replace(lineage=opened.lineage),
            functools.partial(SpoolStore, stored),
            opened,
            path,
        )
