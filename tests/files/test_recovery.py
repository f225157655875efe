"""What the next start makes of a write that a crash may have cut short."""

import json
import os
import shutil

import pytest

from chatterd_trio.files.appending import Rendered, plan
from chatterd_trio.store import appends

OLD = b"old\n" * 2000


def planned(path):
    parts = [Rendered([b"one\n"], "key", 5, 1), Rendered([b"two\n", b"three\n"], "key", 6, 2)]
    intent = json.loads(json.dumps(plan(os.fsencode(path), parts, False)[0]))

    def recover():
        appends.recover(notes := {appends.GROUP: {str(path): intent}})
        return notes[".seen"].get("key")

    return recover


@pytest.mark.parametrize("rotation", ["none", "rename", "copytruncate"])
@pytest.mark.parametrize(
    ("written", "kept", "seen"),
    [
        (b"", b"", None),
        (b"one\ntwo\nth", b"one\n", (5, 6)),
        (b"one\n\0\0\0", b"one\n", (5, 6)),
        (b"one\ntwo\nthree\n", b"one\ntwo\nthree\n", (5, 8)),
        (b"not ours\n", b"not ours\n", None),
    ],
)
def test_whole_parts_count_and_a_torn_one_goes(tmp_path, written, kept, seen, rotation):
    (path := tmp_path / "out").write_bytes(OLD)
    recover = planned(path)
    path.write_bytes(OLD + written)
    if rotation == "rename":
        path = path.rename(tmp_path / "other")
    elif rotation == "copytruncate":
        shutil.copy(path, tmp_path / "out.1")
        os.truncate(path, 0)
        path = tmp_path / "out.1"
    assert (recover(), path.read_bytes()) == (seen, OLD + kept)


@pytest.mark.parametrize("theirs", [b"one\n", b"one\ntwo\n"])
def test_another_peers_file_with_a_like_name_is_left_alone(tmp_path, theirs):
    recover = planned(tmp_path / "web")
    (other := tmp_path / "web-1").write_bytes(theirs)
    (tmp_path / "web").unlink()
    assert (recover(), other.read_bytes()) == (None, theirs)
