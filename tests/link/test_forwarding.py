"""Forwarding as a library, on loopback sockets."""

import pytest
import trio

import chatterd_trio as ct
from chatterd_trio.forwarding import Exposed, Trouble, Troubles, expose, forwarder, open_forwarder


async def hello(stream):
    async with stream:
        await stream.send_all(b"hello")


async def first_bytes(address):
    async with await trio.open_tcp_stream(*ct.Address.parse(address)) as stream:
        return await stream.receive_some()


@pytest.mark.parametrize("name", ["B", "C"])
async def test_only_the_peers_that_are_named_get_through(name):
    async with (
        ct.listen("127.0.0.1:0", name="A") as hub,
        ct.connect(f"A@{hub.address}", name=name) as link,
        open_forwarder(link, "127.0.0.1:0", "t", troubles := Troubles()) as port,
        trio.open_nursery() as nursery,
    ):
        targets = await trio.open_tcp_listeners(0, host="127.0.0.1")
        await nursery.start(trio.serve_listeners, hello, targets)
        target = targets[0].socket.getsockname()[1]
        await nursery.start(expose, hub, Exposed.parse(f"t=127.0.0.1:{target}@B,D"))
        nursery.start_soon(port.run)
        if name == "B":
            assert await first_bytes(port.address) == b"hello"
        else:
            with pytest.raises(trio.BrokenResourceError):
                await first_bytes(port.address)
            assert await anext(troubles) == Trouble("t", "A", "it is not offered to this peer")
        nursery.cancel_scope.cancel()


async def test_a_client_waits_for_a_link_only_for_a_while(nobody, monkeypatch):
    monkeypatch.setattr(forwarder, "LINK_WAIT", 0.05)
    async with (
        ct.connect(f"A@{nobody}", name="B") as link,
        open_forwarder(link, "127.0.0.1:0", "t", troubles := Troubles()) as port,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(port.run)
        with pytest.raises(trio.BrokenResourceError):
            await first_bytes(port.address)
        assert (await anext(troubles)).reason == "there was no link for 0.05s"
        nursery.cancel_scope.cancel()
