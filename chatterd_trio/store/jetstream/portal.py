"""JetStream as a Broker for Trio. Each call crosses to one asyncio thread, and back."""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Final, TypeVar, TypeVarTuple

import nats.errors
import trio
from anyio.from_thread import start_blocking_portal

from ..broker import Entry, Facts, Put, StreamKind
from ..errors import NatsError
from .session import Session, explain
from .streams import Plan

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_CLOSING: Final = 1.0


@contextlib.asynccontextmanager
async def open_jetstream(
    servers: list[tuple[str, dict[str, Any]]], plan: Plan, timeout: float
) -> AsyncIterator["JetStream"]:
    """Each server is given as it may be shown, and as nats-py's options for it."""
    stack = contextlib.ExitStack()

    def start() -> asyncio.AbstractEventLoop:
        portal = stack.enter_context(start_blocking_portal("asyncio"))
        loop = portal.call(asyncio.get_running_loop)
        # nats-py leaves tasks behind when it closes a broken socket, which asyncio would log.
        loop.set_exception_handler(lambda loop, context: None)
        return loop

    try:
        broker = JetStream(await trio.to_thread.run_sync(start), servers, plan, timeout)
        try:
            yield broker
        finally:
            with trio.move_on_after(_CLOSING, shield=True), contextlib.suppress(ConnectionError):
                await broker.close()
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(stack.close)


class JetStream:
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        servers: list[tuple[str, dict[str, Any]]],
        plan: Plan,
        timeout: float,
    ) -> None:
        self._loop = loop
        self._token = trio.lowlevel.current_trio_token()
        self._turns = itertools.cycle(servers)
        self.servers = len(servers)
        self._new_session = functools.partial(Session, plan, timeout)
        self._session: Session | None = None
        self._where = ""
        self.max_bytes = 0

    async def _cross(self, call: Callable[[*Ts], Coroutine[Any, Any, T]], *arguments: *Ts) -> T:
        await trio.lowlevel.checkpoint_if_cancelled()
        done, future = trio.Event(), asyncio.run_coroutine_threadsafe(call(*arguments), self._loop)
        future.add_done_callback(lambda _: self._token.run_sync_soon(done.set))
        try:
            await done.wait()
        finally:
            future.cancel()
        try:
            return future.result()
        except NatsError as error:
            raise type(error)(f"NATS at {self._where}: {error}") from None
        except (OSError, nats.errors.Error) as error:
            raise ConnectionError(f"NATS at {self._where}: {explain(error)}") from None

    @property
    def _open(self) -> Session:
        assert self._session is not None
        return self._session

    async def connect(self, *, may_create: bool) -> Facts:
        if self._session is not None:  # not awaited, since a server that hangs would hold it up
            asyncio.run_coroutine_threadsafe(self._session.close(), self._loop)
        self._session, (self._where, options) = self._new_session(), next(self._turns)
        facts = await self._cross(self._session.open, options, may_create)
        self.max_bytes = self._session.max_bytes
        return facts

    async def close(self) -> None:
        if self._session is not None:
            await self._cross(self._session.close)

    async def facts(self) -> Facts:
        return await self._cross(self._open.facts)

    async def put(self, stream: StreamKind, puts: list[Put]) -> list[int | None]:
        return await self._cross(self._open.put, stream, puts)

    async def last(self, stream: StreamKind, keys: list[str]) -> list[Entry | None]:
        return await self._cross(self._open.last, stream, keys)

    async def get(self, number: int) -> Entry | None:
        return await self._cross(self._open.get, number)

    async def read(self, number: int) -> list[Entry]:
        return await self._cross(self._open.read, number)

    async def say(self, words: list[bytes]) -> None:
        await self._cross(self._open.say, words)

    async def hear(self) -> list[bytes]:
        return await self._cross(self._open.hear)
