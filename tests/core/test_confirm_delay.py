"""Confirmations wait for company only where that holds nobody up."""

import pytest

from nodes import Cable, Host


@pytest.fixture
def pair():
    hub, sender = Host.listener(buffer_bytes=1 << 20), Host.connector("B", buffer_bytes=1 << 20)
    cable = Cable(sender, hub, 0)
    for direction in (0, 1, 0, 1):
        cable.carry(direction, 9999, 0)
    hub.take(0)
    return hub, sender, cable


def one_message(hub, sender, cable, now):
    """Returns whether a confirmation came at once."""
    sender.send(b"x", now)
    cable.carry(0, 9999, now)
    hub.take(now)
    hub.node.incoming.desk.confirm_taken()
    hub.node.incoming.confirm(may_wait_from=now)
    hub.carry_out(now)
    return cable.carry(1, 9999, now)


def test_a_steady_trickle_is_confirmed_every_five_milliseconds(pair):
    hub, sender, cable = pair
    packets = [one_message(*pair, step / 1000) for step in range(1, 133)]
    assert (packets[:32], sum(packets[32:])) == ([True] * 32, 19)
    hub.carry_out(hub.node.due_at)
    cable.carry(1, 9999, 0.14)
    assert sender.node.members.private_cost == 0


def test_a_sender_that_waits_for_each_confirmation_is_held_up_ever_less(pair):
    hub, _, cable = pair
    now, waits = 0, []
    for number in range(1000):
        if not one_message(*pair, now := now + 0.0001):
            waits.append(number)
            hub.carry_out(now := hub.node.due_at)
            assert cable.carry(1, 9999, now)
    assert waits == [32, 97, 226, 483, 996]
