"""What `each_peer` knows."""

import pytest
import trio

from scenes import scene


def only(party):
    [peer] = party.each_peer()
    return peer


@pytest.mark.parametrize("store", ["memory", "state", "followed file"])
@scene
async def test_a_peer_says_what_it_holds_and_how_old_that_is(s, store, tmp_path):
    b = await s.connector(state=None if store == "memory" else tmp_path, max_backoff=0.2)
    b.spool.add(b"1\n2\n", "log") if store == "followed file" else await b.send_lines(b"1\n2\n")
    await trio.sleep(600)
    a = await s.listener(read=False)
    await trio.sleep_until(600.5)
    assert (only(a).backlog_messages, round(only(a).backlog_age, 2)) == (2, 600.5)
    await b.send("3")
    await trio.sleep(2)
    assert (only(a).backlog_messages, only(b).unconfirmed_age) == (3, 602.5)
    a.read_on()
    await trio.sleep(0.25)
    assert (only(a).backlog_messages, only(a).backlog_age, only(b).unconfirmed_age) == (
        0,
        None,
        None,
    )


@scene
async def test_the_age_of_a_spool_outlasts_a_restart(s, tmp_path):
    b = await s.connector(state=tmp_path)
    await b.send("x")
    await trio.sleep(100)
    await b.crash()
    a, _ = await s.listener(read=False), await s.connector(state=tmp_path)
    await trio.sleep(0.5)
    assert round(only(a).backlog_age, 2) == 100.5


@scene
async def test_a_peer_that_was_stopped_is_still_seen_and_a_restart_is_a_reconnect(s):
    a, b = await s.pair()
    await trio.sleep(1.5)
    await b.abandon()
    await trio.sleep(60)
    await a.send("x")
    peer = only(a)
    assert (peer.linked, peer.last_heard, peer.unconfirmed_messages) == (False, 60, 1)
    assert (peer.address.startswith("127.0.0.1:"), a.statistics().peers) == (True, ())
    await s.connector()
    await a.open_stream("any", to="B")
    assert (only(a).linked, only(a).reconnects, only(a).streams) == (True, 1, 1)


@scene
async def test_the_end_of_a_files_backlog_does_not_wait_for_a_metered_beat(s, tmp_path):
    b = await s.connector(state=tmp_path, metered=True, max_backoff=0.2)
    b.spool.add(b"1\n2\n", "log")
    await trio.sleep(5)
    a = await s.listener(read=False)
    await trio.sleep(2)
    assert only(a).backlog_messages == 2
    a.read_on()
    await trio.sleep(0.5)
    assert only(a).backlog_messages == 0


@pytest.mark.parametrize("has_state", [False, True])
@scene
async def test_a_stopped_peer_and_what_is_sent_to_its_name_are_one_row(s, has_state, tmp_path):
    a, b = await s.listener(state=tmp_path if has_state else None), await s.connector()
    await s.settle()
    await b.abandon()
    await trio.sleep(10)
    await a.send("for B", to="B")
    await a.send("for all")
    await trio.sleep(1)
    assert (only(a).unconfirmed_messages, only(a).address is not None) == (2, True)
