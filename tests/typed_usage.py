"""Not run. CI checks it with mypy and pyright, both strict, as a user's program would be."""

import logging
from typing import assert_type

import chatterd_trio as ct
from chatterd_trio import aio, blocking
from chatterd_trio.handlers import LinkHandler
from chatterd_trio.testing import MemoryNetwork


async def handler(message: ct.Message) -> str:
    assert_type((message.data, message.id, message.is_request), tuple[bytes, str, bool])
    return message.text


async def copy(stream: ct.Stream) -> None:
    await stream.send_all(await stream.receive_some())


async def use(endpoint: ct.Endpoint) -> None:
    async for event in endpoint:
        assert_type(event, ct.Event)
    async for message in endpoint.messages():
        assert_type(message, ct.Message)
        assert_type(await endpoint.request(message.data, to=message.peer), bytes)
    assert_type(await endpoint.receive_batch(), list[ct.Batch | ct.Notice])
    await endpoint.serve(handler, concurrency=2, on_notice=print)
    await endpoint.serve_streams("copy", copy)
    assert_type(await endpoint.open_stream("copy", to="B"), ct.Stream)
    assert_type(endpoint.statistics().peers[0].round_trip, float | None)


async def on_each_loop() -> None:
    async with ct.listen("a:1", name="A", network=MemoryNetwork()) as hub:
        assert_type(hub.take_back("B"), list[bytes])
    async with aio.listen("a:1", name="A", relay=True, confirm="manual") as hub:
        assert_type(hub, ct.Listener)
    async with aio.connect("A@a:1", name="B", timeout=3) as link:
        await use(assert_type(link, ct.Connector))


def in_threads() -> None:
    link = blocking.connect("A@a:1", name="B", timeout=3)
    assert_type(link.request("x", timeout=1), bytes)
    link.serve(lambda message: message.text)
    link.close()
    with blocking.listen("a:1", name="A") as hub, hub.open_stream("copy", to="B") as stream:
        assert_type(hub, blocking.BlockingListener)
        assert_type(next(hub.messages()), ct.Message)
        assert_type(b"".join(stream), bytes)
    logging.getLogger().addHandler(LinkHandler("A@a:1", name="B", state="state", heartbeat=1))
