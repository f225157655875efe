"""An endpoint's state directory: opening it, and what users may do with it."""

import contextlib
import json
from collections.abc import AsyncIterator, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Final

import trio

from ..core.backpressure import Bound
from ..core.batching import cut_between_lines
from ..core.link import Link
from ..core.node import Life
from ..core.spool.storage import SpoolStore
from ..runtime.keeper import Keeper
from ..runtime.station import Station
from ..runtime.threads import in_thread
from ..store.directory import Opened, open_directory
from ..wire.channels import check_channel_name
from ..wire.frames import to_bytes
from ..wire.records import Record

_AHEAD: Final = 8 << 20
_CATCH_UP: Final = 0.05


@contextlib.asynccontextmanager
async def opening(path: str, *, dials: bool, has_history: bool) -> AsyncIterator[Opened]:
    stack = contextlib.ExitStack()
    try:
        yield await in_thread(
            stack.enter_context, open_directory(path, dials=dials, has_history=has_history)
        )
    finally:
        with trio.CancelScope(shield=True):
            await in_thread(stack.close)


class Spool:
    """An endpoint's state directory, for a program that reads from a source of its own.

    All that a task adds and bookmarks before it next waits is stored together or not at all. So a
    bookmark can say how far the source has been read, and no kill loses or doubles a line.
    """

    def __init__(self, station: Station, opened: Opened, path: str) -> None:
        assert isinstance(station.node.store, SpoolStore)
        self._station = station
        self._storage = station.node.store
        self._keeper = Keeper(station, self._storage, opened.database, path)
        for (group, key), value in opened.unstored.items():
            self._storage.spool.logs.note(group, key, value)
        station.keep_with(self._keeper.look)
        self.path = path

    def _take_private(self, link: Link) -> list[Record]:
        spool = self._storage.spool
        spool.advance(self._station.now())
        return spool.take_private(link, self._keeper.read)

    def bookmarks(self, group: str) -> Mapping[str, Any]:
        """A view of that group's bookmarks, those of earlier processes included."""
        return MappingProxyType(self._storage.bookmarks.setdefault(_checked(group), {}))

    def bookmark(self, group: str, key: str, value: Any) -> None:
        """Keep a value that is fit for JSON and is not changed afterwards. None deletes it."""
        json.dumps([to_bytes(key).hex(), value])  # which raises here, and not in the store's thread
        self._storage.bookmark(_checked(group), key, value)
        self._station.carry_out_soon()

    async def sync(self) -> None:
        """Wait until all that was added, sent and bookmarked is on disk. Raises StateError."""
        await self._station.host.in_trio(self._keeper.sync)

    def space(self, source: str | None = None) -> int:
        """Roughly how many bytes may be added now. While there are any, one `add` may be more."""
        pressure = self._storage.backpressure
        if source is not None:
            return pressure.source_space(source)
        return pressure.free_bytes(None) - self._storage.outgoing.batch.size

    @property
    def is_full(self) -> bool:
        """Whether it holds `spool_bytes`, and so takes more only as peers confirm."""
        return self._storage.backpressure.is_full

    @property
    def failing(self) -> str | None:
        """Why it cannot be written for now, if so."""
        return self._keeper.failing

    def lift_limit(self) -> None:
        """For a program that is stopping: what it has read already is stored, however full."""
        self._storage.backpressure.lift_limit()

    async def wait_for_space(self, sources: Iterable[str | None] = (None,)) -> None:
        """Wait until any of the sources has space, or the endpoint sends no more."""
        await self._station.host.in_trio(self._wait_for_space, list(sources))

    async def _wait_for_space(self, names: list[str | None]) -> None:
        station = self._station
        await trio.lowlevel.checkpoint()

        def is_over() -> bool:
            return station.node.life is not Life.OPEN or any(self.space(each) > 0 for each in names)

        while not is_over():
            retry_at = self._storage.backpressure.make_space(Bound.SHARED, None, station.now())
            station.carry_out_soon()
            with trio.move_on_at(min(retry_at, station.now() + station.node.terms.stall)):
                await station.wait_until(is_over)

    async def let_peers_catch_up(self) -> None:
        """Wait a moment if much is unconfirmed, for a source that is quicker than the link.

        What is sent while it is still in memory is not read again, and much of it is never written
        twice by the database.
        """
        await self._station.host.in_trio(self._let_peers_catch_up)

    async def _let_peers_catch_up(self) -> None:
        logs, members = self._storage.spool.logs, self._station.node.members
        with trio.move_on_after(_CATCH_UP):
            await self._station.wait_until(lambda: logs.cost < _AHEAD or not members.connected)

    def add(self, lines: bytes, source: str | None = None) -> None:
        """Like `send_lines` to all, but it never waits: look at `space` first.

        Lines with a source must end in LF. They have a channel of their own, and arrive with that
        name as `Message.source`. Raises trio.ClosedResourceError like a send.
        """
        station, outgoing = self._station, self._storage.outgoing
        if source is not None:
            check_channel_name(source, "a source")
            if lines[-1:] not in b"\n":
                raise ValueError("the lines of a source must end in LF")
        runs = cut_between_lines(lines)
        if station.node.life is not Life.OPEN:
            raise trio.ClosedResourceError("this endpoint sends no more messages")
        for run in runs:
            if source is None:
                target = station.node.role.target(None, station.now())
                outgoing.add(target, [run], len(run), station.now(), lines=True)
            else:
                outgoing.add_source(source, run, station.now())
        station.carry_out_soon()


def _checked(group: str) -> str:
    if not (group.isascii() and group[:1].isalpha()):
        raise ValueError(f"a group of bookmarks is named in ASCII, from a letter on: not {group!r}")
    return group
