"""Opening streams, and serving them."""

import logging
from collections.abc import Awaitable, Callable
from typing import Final

import trio

from ..core.channels.channel import Channel
from ..core.link import Link, LinkPhase
from ..core.streams import MAX_STREAMS, TOO_MANY
from ..runtime.station import Station
from ..wire.channels import check_channel_name
from ..wire.control import Feature
from .errors import StreamError
from .stream import Stream

Handler = Callable[[Stream], Awaitable[object]]

_logger: Final = logging.getLogger("chatterd_trio.streams")


async def open_stream(station: Station, name: str, find_link: Callable[[], Link | None]) -> Stream:
    """`find_link` raises once nothing more may be sent."""
    check_channel_name(name, "a stream's name")
    await trio.lowlevel.checkpoint_if_cancelled()
    while (link := find_link()) is None or not _is_decided(link, station):
        await station.links_changed.park()
    if link.phase is LinkPhase.GONE:
        raise StreamError(f"{link.peer.name} has left")
    if not link.trunk.is_connected:
        raise StreamError(f"{link.peer.name} is too old a peer, or a plain one, to carry streams")
    if (channel := station.node.streams.open(link, name)) is None:
        raise StreamError(TOO_MANY)
    station.carry_out_soon()
    stream = Stream(station, link, channel)
    await trio.lowlevel.cancel_shielded_checkpoint()
    return stream


def _is_decided(link: Link, station: Station) -> bool:
    has_met = link.phase is LinkPhase.LINKED and link in station.node.members.connected
    is_old = has_met and Feature.CHANNELS not in link.features
    return link.trunk.is_connected or is_old or link.phase is LinkPhase.GONE


async def serve_streams(
    station: Station, name: str, handler: Handler, task_status: trio.TaskStatus[None]
) -> None:
    check_channel_name(name, "a stream's name")
    if name in station.services:
        raise trio.BusyResourceError(f"another task serves streams named {name!r}")

    handlers: set[Stream] = set()

    async def handle(stream: Stream) -> None:
        try:
            async with stream:
                await handler(stream)
        except* StreamError as errors:  # a peer's doing, which must not end the service
            _logger.debug("a stream %r ended: %s", name, errors.exceptions[0])
        finally:
            handlers.remove(stream)

    def start(link: Link, channel: Channel) -> None:
        stream = Stream(station, link, channel)
        if len(handlers) < MAX_STREAMS:  # which a stream that is reset at once would get round
            handlers.add(stream)
            nursery.start_soon(handle, stream, name=f"stream {name}")
        else:
            stream.reset(TOO_MANY)

    async with trio.open_nursery() as nursery:
        station.services[name] = start
        station.node.streams.offer(name)
        try:
            task_status.started()
            await station.closed.wait()
        finally:
            station.node.streams.withdraw(name)
            del station.services[name]
