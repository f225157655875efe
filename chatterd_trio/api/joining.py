"""A listener's way into a room on NATS."""

import contextlib
import functools
import importlib.util
from collections.abc import AsyncIterator
from typing import Final

import trio

from ..core.broker.room import BrokerRoom, Joined
from ..core.terms import Terms
from ..runtime.liaison import Liaison
from ..runtime.station import Station
from ..store.broker import Broker
from ..store.errors import NatsError
from ..store.log_client import LogClient
from ..wire.control import Feature, Lineage
from .nats import Nats
from .opening import Footing

_LEAST_TIMEOUT: Final = 2.0  # for an answer, however quickly we take members for dead
_PATIENCE: Final = 15.0  # which a cluster may need to elect its leaders
_RETRY: Final = 0.25


def open_broker(
    nats: Nats, size: int, timeout: float
) -> contextlib.AbstractAsyncContextManager[Broker]:
    if not all(map(importlib.util.find_spec, ["nats", *["nkeys"] * bool(nats.credentials)])):
        raise NatsError(
            "a room on NATS needs the extra chatterd-trio[nats]; in a clone, run:"
            " pip install '.[nats]'"
        )
    from ..store.jetstream.portal import open_jetstream
    from ..store.jetstream.streams import Plan

    return open_jetstream(nats._dials(), Plan(nats.room, size, nats.replicas), timeout)


@contextlib.asynccontextmanager
async def joining(nats: Nats, terms: Terms, size: int) -> AsyncIterator[Footing]:
    """Raises NatsError."""
    async with open_broker(nats, size, max(terms.timeout, _LEAST_TIMEOUT)) as broker:
        room_id, joined = await _join(broker, has_history=Feature.HISTORY in terms.features)

        def liaise(station: Station) -> Liaison:
            assert isinstance(station.node.store, BrokerRoom)
            liaison = Liaison(station, station.node.store, broker, room_id)
            station.keep_with(liaison.look)
            return liaison

        # To a member, all the room's listeners are one that passes over what it has had.
        features = terms.features | Feature.EXACTLY_ONCE
        terms = terms._replace(lineage=Lineage(room_id, 0), features=features)
        yield Footing(terms, functools.partial(BrokerRoom, joined), liaise=liaise, room_id=room_id)


async def _join(broker: Broker, *, has_history: bool) -> tuple[bytes, Joined]:
    give_up_at = trio.current_time() + _PATIENCE
    while True:
        errors: list[Exception] = []
        for _ in range(broker.servers):
            try:
                facts = await broker.connect(may_create=True)
                recent = await LogClient(broker).read_recent(facts.last, has_history=has_history)
            except (ConnectionError, NatsError) as error:
                errors.append(error)
            else:
                return facts.id, Joined(facts.size, *recent, has_history, trio.current_time())
        if any(isinstance(each, NatsError) for each in errors) or trio.current_time() >= give_up_at:
            raise NatsError("; ".join(map(str, errors)))
        await trio.sleep(_RETRY)
