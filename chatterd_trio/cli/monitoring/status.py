"""The JSON of `/status`. It is made a few peers at a time, so that heartbeats go on meanwhile."""

import itertools
import json
from typing import Final

import trio

from ... import Connector, Endpoint, PeerStatistics, __version__
from ..text.escape import valid_text

_PEERS_PER_TURN: Final = 200


def _seconds(value: float | None) -> float | None:
    return None if value is None else round(value, 6)


def _fields(each: PeerStatistics) -> dict[str, object]:
    return {
        "name": valid_text(each.peer.name),
        "id": each.peer.id,
        "linked": each.linked,
        "plain": each.peer.plain,
        "address": each.address and valid_text(each.address),
        "last_heard": _seconds(each.last_heard),
        "round_trip": _seconds(each.round_trip),
        "timeout": each.timeout,
        "unconfirmed_messages": each.unconfirmed_messages,
        "unconfirmed_age": _seconds(each.unconfirmed_age),
        "backlog_messages": each.backlog_messages,
        "backlog_age": _seconds(each.backlog_age),
        "backlog_reported": _seconds(each.backlog_reported),
        "reconnects": each.reconnects,
        "streams": each.streams,
    }


async def render_status(endpoint: Endpoint, problems: list[str]) -> bytes:
    own = {
        "name": valid_text(endpoint.name),
        "role": "connect" if isinstance(endpoint, Connector) else "listen",
        "version": __version__,
        "healthy": not problems,
        "problems": problems,
    }
    peers, parts = map(_fields, endpoint.each_peer()), []
    while some := list(itertools.islice(peers, _PEERS_PER_TURN)):
        parts.append(json.dumps(some)[1:-1])
        await trio.lowlevel.checkpoint()
    return f'{json.dumps(own)[:-1]}, "peers": [{", ".join(parts)}]}}\n'.encode()
