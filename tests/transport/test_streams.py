import socket

import pytest
import trio
import trio.testing

import chatterd_trio as ct
from chatterd_trio.testing import MemoryNetwork
from scenes import ADDRESS, scene


async def memory_pair():
    network = MemoryNetwork(buffer_bytes=1000)
    port = await network.bind(ADDRESS)
    return await network.dial(ADDRESS), (await port.accept())[0]


async def clogged_memory_pair():
    pair = await memory_pair()
    for stream in pair:
        await stream.send_all(bytes(1000))
    return pair


async def test_the_streams_of_a_memory_network_pass_trios_checks():
    await trio.testing.check_half_closeable_stream(memory_pair, clogged_memory_pair)


@pytest.mark.parametrize("rate", [2000, 8000])
@scene
async def test_tls_crosses_a_slow_path_with_a_deep_queue(s, tmp_path, rate):
    ct.generate_key(tmp_path / "key")
    s.network.rate = rate
    a, b = await s.pair(tls=ct.Tls.from_key(tmp_path / "key"))
    await b.send_batch(texts := [f"{number:0100}" for number in range(2000)])
    await b.flush()
    assert (a.texts, a.statistics().timeouts, b.statistics().timeouts) == (texts, 0, 0)
    assert a.times(ct.Message)[-1] < 1.02 * 202_000 / rate + 1


async def test_a_users_own_network_may_give_any_stream():
    class Port:
        address = ct.Address("pair", 1)

        async def accept(self):
            return await arrivals.receive(), self.address

        def close(self):
            pass

    class Pairs:
        async def bind(self, address):
            return Port()

        async def dial(self, address):
            near, far = (trio.SocketStream(s) for s in trio.socket.socketpair(socket.AF_UNIX))
            await dials.send(far)
            return near

    dials, arrivals = trio.open_memory_channel(1)
    async with (
        ct.listen("pair:1", name="A", network=Pairs()) as hub,
        ct.connect("A@pair:1", name="B", network=Pairs()) as link,
    ):
        await link.send(data := bytes(3_000_000))
        assert [await hub.receive() for _ in range(3)][-1].data == data
        hub.confirm()
