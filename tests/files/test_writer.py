import errno
import os
import types

import attrs
import pytest
import trio

import chatterd_trio as ct
from chatterd_trio import files
from chatterd_trio.files import writer as writer_module
from chatterd_trio.wire import records


class Sender:
    def __init__(self, name):
        self.name, self.confirmed = name, []

    def batch(self, data):
        receipt = types.SimpleNamespace(confirm_run=lambda *_: self.confirmed.append(data))
        return ct.Batch(self, self.name, records.of_lines(data), receipt)


async def test_a_batch_is_confirmed_only_after_the_file_and_its_folders_are_synced(
    tmp_path, monkeypatch
):
    b, synced = Sender("B"), []

    def sync(fd):
        assert not b.confirmed
        synced.append(os.readlink(f"/proc/self/fd/{fd}"))

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(os, "fdatasync", sync)
    async with files.open_writer(tmp_path / "{peer}" / "{source}") as writer:
        writer.write(b.batch(b"one\n"))
        await writer.flush()
    assert synced == [str(tmp_path), f"{tmp_path}/B", f"{tmp_path}/B/stdin"]
    assert b.confirmed == [b"one\n"]


@pytest.mark.parametrize("at_once", [False, True])
async def test_lines_of_different_senders_and_of_an_earlier_run_never_join(tmp_path, at_once):
    (path := tmp_path / "all").write_bytes(b"torn")
    b, c = Sender("B"), Sender("C")
    async with files.open_writer(path) as writer:
        for sender, data in [(b, b"b1\nb"), (b, b"2"), (c, b"c1\n"), (b, b"b3\n")]:
            writer.write(sender.batch(data))
            if not at_once:
                await writer.flush()
        await writer.flush()
    assert path.read_bytes() == b"torn\nb1\nb2\nc1\nb3\n"


async def test_a_full_disk_tears_no_line_and_is_waited_out(tmp_path, monkeypatch):
    space, real_writev = [6], os.writev

    def writev(fd, buffers):
        if not space[0]:
            raise OSError(errno.ENOSPC, "No space left on device")
        space[0] -= (written := real_writev(fd, [b"".join(buffers)[: space[0]]]))
        return written

    monkeypatch.setattr(os, "writev", writev)
    b, path = Sender("B"), tmp_path / "all"
    async with files.open_writer(path) as writer:
        writer.write(b.batch(b"one\ntwo\n"))
        assert await anext(writer) == files.WriteFailed(str(path), "No space left on device")
        assert (path.read_bytes(), b.confirmed) == (b"", [])
        space[0] = 100
        assert await anext(writer) == files.WriteResumed(str(path))
    assert path.read_bytes() == b"one\ntwo\n" == b"".join(b.confirmed)


async def test_lines_that_went_with_a_deleted_file_are_written_again(tmp_path, monkeypatch):
    path, deletions = tmp_path / "all", [1]
    monkeypatch.setattr(os, "fdatasync", lambda _: deletions and deletions.pop() and path.unlink())
    async with files.open_writer(path) as writer:
        writer.write(Sender("B").batch(b"one\n"))
        await writer.flush()
    assert (deletions, await trio.Path(path).read_bytes()) == ([], b"one\n")


async def test_a_peer_has_only_so_many_files_until_some_are_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "_MAX_FILES", 2)
    async with files.open_writer(tmp_path / "{source}") as writer:
        for source in "abc":
            batch = Sender("B").batch(b"line\n")
            writer.write(attrs.evolve(batch, origin=batch.origin._replace(source=source)))
            await writer.flush(wait_for_failing=False)
        assert (await anext(writer)).reason == "its peer has 2 files already"
        (tmp_path / "a").unlink()
        await writer.flush()
    assert sorted(os.listdir(tmp_path)) == ["b", "c"]
