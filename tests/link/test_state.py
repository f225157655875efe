"""State directories, through the library."""

import errno
import math
import os
import shutil
import sqlite3
import stat
import tarfile
from pathlib import Path

import pytest
import trio

import chatterd_trio as ct
import wire
from chatterd_trio.store.database import Database
from scenes import ADDRESS, now, scene
from simulation import simulate
from simulation.stored import shipping


def dial(s, state, **options):
    return ct.connect(f"A@{ADDRESS}", name="B", network=s.network, state=state, **options)


async def spool(s, state, *messages):
    async with dial(s, state) as link:
        await link.send_batch(messages)


@pytest.mark.parametrize(("to_listener", "victim"), [(1, "A"), (1, "B"), (0, "A"), (0, "B")])
def test_a_crash_at_every_step_on_disk_loses_and_repeats_nothing(to_listener, victim):
    lives = []

    async def story(world):
        deaths = {victim: [(len(lives) + 1, 100)]}
        hosts = await shipping(world, to_listener=to_listener, deaths=deaths)
        lives.append(hosts[victim].died_at_a_step)

    while all(lives):
        simulate(33, story)
    assert len(lives) > 12


@scene
async def test_leaving_with_nobody_there_is_quick_and_the_next_run_sends_all(s, tmp_path):
    await spool(s, tmp_path / "b", "one", b"t\nwo")
    assert (now(), stat.S_IMODE((tmp_path / "b").stat().st_mode)) == (0, 0o700)
    a, b = await s.listener(), await s.connector(state=tmp_path / "b")
    await b.flush()
    assert (a.texts, b.events(ct.Recovered)) == (["one", "t\nwo"], [ct.Recovered(2, False)])


@scene
async def test_a_repeat_has_the_id_of_its_first_coming_and_no_other_message_has(s, tmp_path):
    await spool(s, tmp_path, "same", "same")
    b, ids = await s.connector(state=tmp_path), []
    await b.send("same")
    for _ in range(2):
        a = await s.listener(confirm="manual")
        await trio.sleep(10)
        ids.append([message.id for message in a.events(ct.Message)])
        await a.crash()
    assert (ids[0], len(set(ids[0]))) == (ids[1], 3)


@scene
async def test_a_repeat_is_confirmed_only_when_its_first_coming_has_been_dealt_with(s, tmp_path):
    a, b = await s.listener(confirm="manual"), await s.connector(state=tmp_path)
    await b.send("first")
    await trio.sleep(1)
    await b.crash()
    b = await s.connector(state=tmp_path)
    await b.send("second")
    await trio.sleep(10)
    first, second = a.events(ct.Message)
    second.confirm()
    await trio.sleep(1)
    assert b.statistics().unconfirmed_messages == 2
    first.confirm()
    await b.flush()


@scene
async def test_a_full_spool_blocks_the_sender_and_loses_nothing(s, tmp_path):
    b, sent = await s.connector(state=tmp_path, spool_bytes=20_000_000), []
    with trio.move_on_after(60):
        while True:
            await b.send(message := b"%d" % len(sent) + bytes(100_000))
            sent.append(message)
    assert (len(sent), b.spool.is_full) == (200, True)
    a = await s.listener()
    await b.flush()
    await trio.sleep(2)
    assert [message.data for message in a.events(ct.Message)] == sent
    assert sum(path.stat().st_size for path in list(tmp_path.iterdir())) < 200_000


@scene
async def test_a_full_disk_holds_things_up_and_is_waited_out(s, tmp_path, monkeypatch):
    a, b = await s.listener(), await s.connector(state=tmp_path)

    def refuse(self, size):
        if now() < 2.5:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Database, "_check_space", refuse)
    await b.send("one")
    await s.settle()
    await b.send("two")
    await b.sync()
    await b.flush()
    assert (a.texts, a.times(ct.Message)) == (["one", "two"], [3, 3])
    assert b.events(ct.StateFailing) == [ct.StateFailing("No space left on device")]
    assert b.times(ct.StateWorking) == [3]


@scene
async def test_a_source_that_is_not_dealt_with_fills_the_spool_and_stops_no_other(s, tmp_path):
    a = await s.listener(confirm="manual")
    b = await s.connector(state=tmp_path, spool_bytes=1_000_000)
    while b.spool.space("stuck") > 0:
        b.spool.add(b"x" * 999 + b"\n", "stuck")
    for number in range(3):
        await b.spool.wait_for_space(["free"])
        b.spool.add(b"%d\n" % number, "free")
        await trio.sleep(1)
        [*_, message] = (each for each in a.events(ct.Message) if each.source == "free")
        assert message.text == str(number)
        message.confirm()


@scene
async def test_more_busy_sources_than_channels_all_get_their_turn(s, tmp_path):
    a, b = await s.listener(), await s.connector(state=tmp_path)
    for round in range(3):
        for source in range(400):
            b.spool.add(b"%d\n" % round, str(source))
    await b.finish()
    got = {}
    for message in a.events(ct.Message):
        got.setdefault(message.source, []).append(message.text)
    assert got == {str(source): ["0", "1", "2"] for source in range(400)}
    assert isinstance(a.log[-1][1], ct.Finished)


@scene
async def test_long_lines_of_many_sources_pass_a_small_pool(s, tmp_path):
    a, b = await s.listener(buffer_bytes=1000), await s.connector(state=tmp_path)
    for source in "abcde":
        b.spool.add(source.encode() * 9_000_000 + b"\n", source)
    await b.flush()
    assert sorted(len(message.data) for message in a.events(ct.Message)) == [9_000_000] * 5


@scene
async def test_lines_of_files_stay_in_the_spool_for_a_plain_peer(s, tmp_path):
    async def plain(stream):
        while True:
            await stream.send_all(wire.join("A") + wire.ping())
            await trio.sleep(1)

    await s.server(plain)
    b = await s.connector(state=tmp_path)
    b.spool.add(b"line\n", "file")
    await trio.sleep(1)
    assert (len(b.events(ct.Unsupported)), b.statistics().unconfirmed_messages) == (1, 1)


@scene
async def test_a_listener_keeps_more_than_a_buffer_for_an_absent_peer_for_days(s, tmp_path):
    a = await s.listener(state=tmp_path, buffer_bytes=10_000, heartbeat=600, timeout=1800)
    options = {"heartbeat": 600, "timeout": 1800}
    b, c = await s.connector(**options), await s.connector("C", **options)
    await s.settle()
    await b.crash()
    peer = next(each.peer for each in a.events(ct.Linked) if each.peer.name == "B")
    await a.send("private", to=peer)
    for text in (texts := [f"{number:01000}" for number in range(100)]):
        await a.send(text)
        await trio.sleep(3000)
    b = await s.connector(**options)
    await a.flush()
    assert (b.texts, c.texts, a.events(ct.Dropped)) == (["private", *texts], texts, [])


@scene
async def test_at_its_limit_a_spool_lets_a_stalled_peer_go_and_both_count_the_gap(s, tmp_path):
    a = await s.listener(state=tmp_path, spool_bytes=50_000, buffer_bytes=5000)
    b, c = await s.connector(read=False), await s.connector("C")
    await trio.sleep(100)  # which does not count as stalling
    for number in range(100):
        await a.send(f"{number:01000}")
        await s.settle()
    assert (now(), len(c.texts)) == (130, 100)
    b.read_on()
    await a.send("last")
    await trio.sleep(1)
    [gap], [skipped] = b.events(ct.Gap), a.events(ct.Skipped)
    assert (gap.count, b.texts[-1]) == (skipped.count, "last") == (101 - len(b.texts), "last")


@scene
async def test_a_copy_of_a_state_directory_is_noticed_and_loses_no_line(s, tmp_path):
    await spool(s, tmp_path / "b", "old")
    shutil.copytree(tmp_path / "b", tmp_path / "copy")
    a = await s.listener()
    both = [await s.connector(state=tmp_path / name) for name in ("b", "copy")]
    for number, link in enumerate(both):
        await link.send(str(number))
        await link.flush()
    assert (a.texts, both[1].events(ct.Recovered)) == (["old", "0", "1"], [ct.Recovered(1, True)])


@scene
async def test_a_database_that_is_put_back_is_noticed_by_the_peer(s, tmp_path):
    await spool(s, tmp_path, "old")
    backup = (tmp_path / "state.db").read_bytes()
    a = await s.listener()
    for text in ("new", "newer"):
        (tmp_path / "state.db").write_bytes(backup)
        b = await s.connector(state=tmp_path)
        await b.send(text)
        await b.flush()
        await b.crash()
    assert (a.texts, len(a.events(ct.StateReused))) == (["old", "new", "newer"], 1)


@scene
async def test_a_bookmark_that_cannot_be_stored_fails_at_the_call(s, tmp_path):
    b = await s.connector(state=tmp_path)
    with pytest.raises(TypeError):
        b.spool.bookmark("group", "key", b"bytes")
    await b.sync()


@scene
async def test_what_is_stored_is_sent_after_a_start_on_a_full_disk(s, tmp_path, monkeypatch):
    await spool(s, tmp_path, "one")

    def refuse(self, changes):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Database, "commit", refuse)
        a, b = await s.listener(), await s.connector(state=tmp_path)
        await b.flush()
    assert a.texts == ["one"]


def run_sql(path, statement):
    database = sqlite3.connect(path / "state.db", isolation_level=None)
    database.execute(statement)
    database.close()


DAMAGE = {
    "is missing": lambda path: (path / "state.db").unlink(),
    "is empty": lambda path: os.truncate(path / "state.db", 0),
    "not a database": lambda path: (path / "state.db").write_bytes(b"junk" * 9999),
    "wal is missing": lambda path: (path / "running").touch(),
    "a note has": lambda path: run_sql(path, "UPDATE notes SET value = '1'"),
    "a record has": lambda path: run_sql(path, "UPDATE rows SET body = x'7878780a'"),
    "has format 2": lambda path: run_sql(path, "PRAGMA user_version = 2"),
    "has format 3": lambda path: (path / "format").write_text("chatterd-trio state 3\n"),
}


@pytest.mark.parametrize("words", DAMAGE)
@scene
async def test_a_damaged_or_newer_state_is_refused(s, tmp_path, words):
    await spool(s, tmp_path, "one")
    DAMAGE[words](tmp_path)
    before = {name: (tmp_path / name).read_bytes() for name in os.listdir(tmp_path)}
    a = await s.listener()
    with pytest.raises(ct.StateError, match=f"{words}.*(Restore it|upgrade)"):
        async with dial(s, tmp_path) as link:
            await link.flush()
    after = {name: (tmp_path / name).read_bytes() for name in os.listdir(tmp_path)}
    assert (a.texts, after == before or "record" in words) == ([], True)


@scene
async def test_a_state_directory_has_one_owner_and_one_role(s, tmp_path):
    async with dial(s, tmp_path):
        with pytest.raises(ct.StateError, match="in use"):
            await spool(s, tmp_path)
    with pytest.raises(ct.StateError, match="belongs to `connect`"):
        async with ct.listen(ADDRESS, name="A", network=s.network, state=tmp_path):
            await trio.sleep(math.inf)


@pytest.mark.parametrize(
    "sample", sorted(Path(__file__).parent.glob("states/*")), ids=os.path.basename
)
@scene
async def test_the_states_of_each_format_open_whole(s, tmp_path, sample):
    """Each has a listener's and a connector's, which have messages and lines for each other."""
    with tarfile.open(sample) as archive:
        archive.extractall(tmp_path, filter="data")
    a, b = await s.listener(state=tmp_path / "a"), await s.connector(state=tmp_path / "b")
    await a.flush()
    await b.flush()
    heard = [(message.source, message.text) for message in a.events(ct.Message)]
    assert sorted(heard, key=str) == [("file", "line"), (None, "up\nwards")]
    assert (b.texts, dict(b.spool.bookmarks("test"))) == (["to all", "to B"], {"key": [1, "é"]})
