"""A room's streams and subjects. They are stored data, and docs/nats.md describes them.

The log has a random id, which is in every subject. So a listener of a room that was deleted can
put nothing into the one that takes its name.
"""

import os
import re
import sys
from typing import Final, NamedTuple

from ..broker import Facts, StreamKind
from ..errors import NatsError, RoomLostError
from .api import NAME_IN_USE, NO_STREAM, Answer, Api, NobodyError, RefusalError

_FORMAT: Final = 1
_PLACES_BYTES: Final = 64 << 20
_NOT_ENABLED: Final = (10039, 10076)
_PASSING: Final = (10004, 10005, 10008, 10009, 10040)  # while a cluster forms, or elects a leader


class Plan(NamedTuple):
    """What is made if it is missing."""

    room: str
    size: int
    replicas: int | None

    def stream(self, stream: StreamKind) -> str:
        return f"CHATTERD_{stream.upper()}_{self.room}"

    def subject(self, kind: str, *rest: str) -> str:
        return ".".join(["chatterd", self.room, kind, *rest])


async def open_streams(api: Api, plan: Plan, *, may_create: bool) -> Facts:
    try:
        log = await _info(api, plan, StreamKind.LOG, may_create=may_create)
        facts = _facts(plan, log) if log else None
        if await _info(api, plan, StreamKind.PLACES, may_create=may_create) is None:
            await _create(api, plan, StreamKind.PLACES)
        # The log comes last, so that a server that is too small is not left with the larger one.
        return facts or _facts(plan, await _create(api, plan, StreamKind.LOG))
    except NobodyError:
        raise NatsError("it has no JetStream: start nats-server with -js") from None
    except RefusalError as refusal:
        if refusal.code in _NOT_ENABLED:
            raise NatsError("it has no JetStream for this account") from None
        if refusal.code in _PASSING:
            raise
        need = f"a log of {plan.size >> 20} MiB and {_PLACES_BYTES >> 20} MiB of places"
        raise NatsError(f"cannot make a room with {need}. {refusal}") from None


async def look_at_log(api: Api, plan: Plan) -> Facts:
    return _facts(plan, await api.call(f"STREAM.INFO.{plan.stream(StreamKind.LOG)}", {}))


async def _info(api: Api, plan: Plan, stream: StreamKind, *, may_create: bool) -> Answer | None:
    name = plan.stream(stream)
    info: Answer | None = await api.call(f"STREAM.INFO.{name}", {}, none_for=[NO_STREAM])
    if info is None and not may_create:
        raise RoomLostError(f"the stream {name} has been deleted")
    if info and may_create and plan.replicas not in (None, has := info["config"]["num_replicas"]):
        raise NatsError(f"the stream {name} exists with {has} replicas, not {plan.replicas}")
    return info


async def _create(api: Api, plan: Plan, stream: StreamKind) -> Answer:
    name, config = plan.stream(stream), _config(plan, stream)
    info: Answer | None = await api.call(f"STREAM.CREATE.{name}", config, none_for=[NAME_IN_USE])
    if info is None:
        raise ConnectionError(f"another listener is making the stream {name}")
    return info


def _config(plan: Plan, stream: StreamKind) -> Answer:
    config = {"name": plan.stream(stream), "storage": "file", "num_replicas": plan.replicas or 1}
    if stream is StreamKind.PLACES:
        subjects = [plan.subject(stream, ">")]
        return config | {
            "subjects": subjects,
            "max_bytes": _PLACES_BYTES,
            "max_msgs_per_subject": 1,
        }
    room_id = os.urandom(16).hex()
    return config | {
        "description": f"chatterd-trio room, format {_FORMAT}, id {room_id}",
        "subjects": [plan.subject(stream, room_id, "*")],
        "max_bytes": plan.size,
    }


def _facts(plan: Plan, info: Answer) -> Facts:
    config, state, name = info["config"], info["state"], plan.stream(StreamKind.LOG)
    found = re.match(
        r"chatterd-trio room, format (\d+), id ([0-9a-f]{32})", config.get("description", "")
    )
    if found is None:
        raise NatsError(f"the stream {name} is not a room's: choose another room name")
    if int(found[1]) != _FORMAT:
        raise NatsError(f"the stream {name} is of a later chatterd-trio: upgrade this one")
    size = config["max_bytes"] if config["max_bytes"] > 0 else sys.maxsize
    return Facts(bytes.fromhex(found[2]), size, state["first_seq"], state["last_seq"])
