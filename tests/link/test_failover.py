"""Several addresses for one peer."""

from unittest import mock

import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.transport import dialling
from chatterd_trio.transport.tcp import TcpNetwork
from scenes import ADDRESS, now, scene

SECOND = "127.0.0.1:9001"
BOTH = f"{ADDRESS},{SECOND}"


def addresses(party):
    return [event.address for event in party.events(ct.Linked)]


async def hang(stream):
    await trio.sleep_forever()


async def join_and_hang(stream):
    await stream.send_all(wire.join("A"))
    await trio.sleep_forever()


@scene
async def test_all_are_tried_before_a_backoff(s):
    b = await s.connector(address=BOTH)
    await s.settle()
    tried = [getattr(event, "address", "wait") for _, event in b.log[1:]]
    assert tried == [ADDRESS, SECOND, "wait"]


@scene
async def test_it_moves_on_from_one_that_never_joins_and_stays_with_the_next(s):
    await s.server(hang)
    await s.listener(address=SECOND)
    b = await s.connector(address=BOTH, fast_redial=True)
    await trio.sleep(10)
    s.network.cut()
    await trio.sleep(1)
    assert (b.times(ct.Linked)[0], addresses(b)) == (3, [SECOND, SECOND])


@pytest.mark.parametrize("first", ["joins and hangs", "is full"])
@scene
async def test_it_moves_on_from_one_that_is_of_no_use(s, first):
    if first == "is full":
        await s.listener(max_peers=1)
        await s.connector("C")
        await s.settle()
    else:
        await s.server(join_and_hang)
    second, b = await s.listener(address=SECOND), await s.connector(address=BOTH)
    await b.send("hi")
    await b.flush()
    assert (second.texts, now(), b.events(ct.Reconnecting)) == (
        ["hi"],
        3 * (first != "is full"),
        [],
    )


@scene
async def test_it_moves_on_among_the_addresses_of_one_name(s, monkeypatch):
    class Resolved(TcpNetwork):
        dial = s.network.dial

    async def look_up(address):
        return [ct.Address.parse(each) for each in (ADDRESS, SECOND)]

    monkeypatch.setattr(dialling, "look_up", look_up)
    await s.server(hang)
    second = await s.listener(address=SECOND)
    b = await s.connector(address="localhost:9000", network=Resolved(), fast_redial=True)
    await trio.sleep(10)
    s.network.cut()
    await trio.sleep(1)
    assert (second.times(ct.Linked)[0], len(second.times(ct.Linked))) == (3, 2)
    assert len(b.events(ct.DialFailed)) == 1


@scene
async def test_a_listener_that_we_return_to_knows_our_place(s):
    class Paths:
        closed = None

        async def dial(self, address):
            if str(address) == self.closed:
                await trio.sleep_forever()
            return await s.network.dial(address)

    first, second = await s.listener(), await s.listener(address=SECOND)
    b = await s.connector(address=BOTH, network=(paths := Paths()))
    for number, (listener, address) in enumerate([(first, ADDRESS), (second, SECOND)] * 2):
        await b.send(f"up {number}")
        await listener.send(f"down {number}", to="B")
        await b.flush()
        await listener.flush()
        s.network.connections[-1].black_hole()
        await listener.send(f"in the cut {number}", to="B")
        paths.closed = address
        await trio.sleep(10)
    assert (first.texts, second.texts) == (["up 0", "up 2"], ["up 1", "up 3"])
    assert b.texts == [
        *("down 0", "down 1", "in the cut 0", "down 2", "in the cut 1", "down 3", "in the cut 2")
    ]
    assert first.events(ct.Linked)[1].resumed
    assert b.events(ct.Gap) + first.events(ct.Midstream) == []


@scene
async def test_peek_tries_each(s):
    await s.listener("second", address=SECOND)
    assert await ct.peek(f"A@{BOTH}", network=s.network) == "second"


def test_one_exposed_address_among_them_needs_protection():
    with pytest.raises(ct.UnprotectedError, match=r"192\.0\.2\.1"):
        ct.connect("A@unix:/run/a@b,192.0.2.1:1", name="B")


@pytest.mark.parametrize("source", [None, "log"])
@scene
async def test_lines_that_may_reach_two_collectors_are_counted(s, source, tmp_path):
    await s.listener(state=tmp_path / "a", exactly_once=True, read=False)
    second = await s.listener(state=tmp_path / "c", exactly_once=True, address=SECOND)
    b = await s.connector(address=BOTH, state=tmp_path / "b")
    b.spool.add(b"1\n2\n", source)
    await trio.sleep(1)
    s.network.cut()
    with mock.patch.object(dialling.Dialler, "round", return_value=[ct.Address.parse(SECOND)]):
        await trio.sleep(10)
    assert (second.texts, [each.count for each in b.events(ct.Resending)]) == (["1", "2"], [2])


def test_the_name_is_given_once():
    with pytest.raises(ValueError, match="give the name once"):
        ct.connect(f"A@{ADDRESS},A@{SECOND}", name="B")
