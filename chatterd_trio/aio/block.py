"""The `async with` block of an endpoint on asyncio."""

import asyncio
import contextlib
import contextvars
import functools
from collections.abc import AsyncIterator, Callable
from typing import ParamSpec, Unpack

import trio

from ..api import connector, listener
from ..api.held_block import E, HeldBlock
from ..api.help_text import pose_as
from ..api.settings import Options, spell_out_options
from .guest import hosting_trio, wait_through_cancellation

_P = ParamSpec("_P")
_Block = contextlib.AbstractAsyncContextManager


@contextlib.asynccontextmanager
async def _on_asyncio(block: _Block[E]) -> AsyncIterator[E]:
    loop, held = asyncio.get_running_loop(), HeldBlock(block)
    opened: asyncio.Future[E] = loop.create_future()
    left: asyncio.Future[BaseException | None] = loop.create_future()

    async def live() -> None:
        raised = None
        try:
            raised = await held.live(opened.set_result)
        finally:
            left.set_result(raised)

    async with hosting_trio():
        trio.lowlevel.spawn_system_task(live, context=contextvars.copy_context())
        try:
            either: list[asyncio.Future[object]] = [opened, left]  # type: ignore[list-item]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if opened.done():
                yield opened.result()
        except (asyncio.CancelledError, GeneratorExit):
            held.cancel()
            raise
        except BaseException as error:
            held.leave(error)
            raise
        else:
            held.leave(None)
        finally:
            await wait_through_cancellation(left, held.cancel)
            if (raised := left.result()) is not None:
                raise raised


def _for_asyncio(opener: Callable[_P, _Block[E]], returns: str) -> Callable[_P, _Block[E]]:
    def open_on_asyncio(*args: _P.args, **options: _P.kwargs) -> _Block[E]:
        return _on_asyncio(opener(*args, **options))

    doc = """for an `async with` block in an asyncio task.

    The endpoint is the very same class. A call that is cancelled or timed out has sent or taken
    nothing. A cancellation that leaves the block closes the connections at once.
    """
    pose_as(open_on_asyncio, opener, f"AbstractAsyncContextManager[{returns}]", doc)
    return open_on_asyncio


connect = _for_asyncio(connector.connect, "Connector")
listen = _for_asyncio(listener.listen, "Listener")


@spell_out_options
async def peek(peer: str, **options: Unpack[Options]) -> str:
    """Dial `peer` and return the name in its JOIN, without joining. Raises ConnectionError."""
    async with hosting_trio() as host:
        return await host.in_trio(functools.partial(connector.peek, peer, **options))
