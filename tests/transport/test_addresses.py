"""Host names and address families, on real loopback sockets."""

import socket

import pytest
import trio

import chatterd_trio as ct
from processes import PATIENCE


@pytest.fixture
def answer_lookups(mock_clock):
    """Stands in for DNS. The clock runs, and a lookup's duration is jumped over.

    pytest-trio installs that clock only for a test that names `mock_clock` itself.
    """
    mock_clock.rate = 1

    def answer_lookups(*addresses, seconds=0, error=None):
        class Resolver:
            async def getaddrinfo(self, *_):
                mock_clock.jump(seconds)
                await trio.sleep(0.001)
                if error:
                    raise error
                return [
                    socket.getaddrinfo(*ct.Address.parse(each), type=socket.SOCK_STREAM)[0]
                    for each in addresses
                ]

        trio.socket.set_custom_hostname_resolver(Resolver())

    return answer_lookups


async def first(endpoint, kind):
    async for event in endpoint:
        if isinstance(event, kind):
            return event


async def outcome_of_a_dial(timeout=PATIENCE):
    async with ct.connect("A@hub.invalid:1", name="B", plaintext=True, timeout=timeout) as b:
        return await first(b, ct.Linked | ct.DialFailed)


async def test_a_lookup_may_outlast_the_timeout(answer_lookups, mock_clock):
    async with ct.listen("127.0.0.1:0", name="A") as a:
        answer_lookups(a.address, seconds=20)
        assert await ct.peek("A@hub.invalid:1", plaintext=True, timeout=10) == "A"
        assert isinstance(await outcome_of_a_dial(timeout=10), ct.Linked)


@pytest.mark.parametrize(
    ("lookup", "reason"),
    [
        ({"seconds": 31}, "looking up hub.invalid took over 30s"),
        ({"error": RuntimeError("can't create new thread")}, "cannot look up hub.invalid: can't"),
        ({"error": socket.gaierror(socket.EAI_NONAME, "unknown")}, "unknown"),
        ({}, "hub.invalid has no address"),
    ],
)
async def test_a_failed_lookup_is_a_failed_dial(answer_lookups, mock_clock, lookup, reason):
    answer_lookups(**lookup)
    assert (await outcome_of_a_dial()).reason.startswith(reason)


async def test_each_address_of_a_name_is_tried(answer_lookups, nobody, cleanup):
    silent = cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
    cleanup.enter_context(socket.create_connection(silent.getsockname()))  # fills the backlog
    async with ct.listen("127.0.0.1:0", name="A") as a:
        answer_lookups(nobody, str(ct.Address(*silent.getsockname())), a.address)
        assert isinstance(await outcome_of_a_dial(), ct.Linked)
    answer_lookups(nobody, nobody)
    assert (await outcome_of_a_dial()).reason == "Connection refused"
