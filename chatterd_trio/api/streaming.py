"""Opening streams, and serving them."""

import functools
import logging
from collections.abc import Awaitable, Callable
from typing import Final

import trio

from ..core.channels.channel import Channel
from ..core.link import Link
from ..core.streams import MAX_STREAMS, TOO_MANY
from ..runtime.station import Station
from ..wire.channels import check_channel_name
from .errors import StreamError
from .reaching import UnreachableError, reach
from .sending import Sender, To
from .stream import Stream

Handler = Callable[[Stream], Awaitable[object]]

_logger: Final = logging.getLogger("chatterd_trio.streams")


async def open_stream(
    station: Station, sender: Sender, name: str, to: To, compress: bool
) -> Stream:
    check_channel_name(name, "a stream's name")
    await station.host.before_effect()
    try:
        link = await reach(station, sender, to)
    except UnreachableError as error:
        raise StreamError(str(error)) from None
    if (channel := station.node.streams.open(link, name)) is None:
        raise StreamError(TOO_MANY)
    if compress:
        channel.allow_packing()
    station.carry_out_soon()
    stream = Stream(station, link, channel)
    await station.host.after_effect()
    return stream


async def serve_streams(
    station: Station, name: str, handler: Handler, started: Callable[[], None]
) -> None:
    check_channel_name(name, "a stream's name")
    if name in station.services:
        raise trio.BusyResourceError(f"another task serves streams named {name!r}")

    handled: set[Stream] = set()

    async def handle(stream: Stream) -> None:
        try:
            async with stream:
                await handler(stream)
        except* StreamError as errors:  # a peer's doing, which must not end the service
            _logger.debug("a stream %r ended: %s", name, errors.exceptions[0])
        finally:
            handled.remove(stream)
            done.wake()

    def take(link: Link, channel: Channel) -> None:
        stream = Stream(station, link, channel)
        if len(handled) < MAX_STREAMS:  # which a stream that is reset at once would get round
            handled.add(stream)
            start(functools.partial(handle, stream))
        else:
            stream.reset(TOO_MANY)

    done = station.host.new_wakeup()
    try:
        async with station.host.tasks() as start:
            station.services[name] = take
            station.node.streams.offer(name)
            try:
                started()
                await station.wait_closed()
            finally:
                station.node.streams.withdraw(name)
                del station.services[name]
            while handled:
                await done.wait()
    finally:
        for stream in handled:  # asyncio never begins a task that is cancelled first
            stream.reset()
