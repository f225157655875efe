"""One big file, from a real disk to the same, by programs that could resume the copy."""

import filecmp
import os
import random
import time

from . import harness
from .harness import serve, spawn


def ours(folder, port):
    """Like any contender, it starts both ends, and returns those whose exit ends the copy."""
    listen = harness.listen(port, "--raw", "--once", "--state", "receiver", "--output", "out")
    connect = harness.connect(port, "--raw", "--exit-on-eof", "--state", "sender")
    receiver = serve(port, listen, cwd=folder)
    with (folder / "in").open("rb") as source:
        return [spawn(*connect, stdin=source, cwd=folder), receiver]


def rsync(folder, port):
    # A daemon run by root would write as nobody.
    owner = "uid = 0\ngid = 0\n" if os.getuid() == 0 else ""
    (folder / "conf").write_text(
        f"use chroot = no\nlog file = {folder}/log\n{owner}[m]\npath = {folder}\nread only = no\n"
    )
    place = ["--address=127.0.0.1", f"--port={port}", f"--config={folder}/conf"]
    serve(port, ["rsync", "--daemon", "--no-detach", *place])
    target = f"rsync://127.0.0.1:{port}/m/out"
    return [spawn("rsync", "--partial", "--fsync", folder / "in", target)]


def megabytes_a_second(start, megabytes=1000):
    folder, block = harness.disk_folder(), random.Random(1).randbytes(1_000_000 - 8)
    with (folder / "in").open("wb") as file:
        file.writelines(number.to_bytes(8) + block for number in range(megabytes))
    os.sync()
    began = time.monotonic()
    ends = start(folder, harness.free_port())
    harness.until(lambda: all(end.poll() is not None for end in ends), "the copy")
    seconds = time.monotonic() - began
    assert not any(end.returncode for end in ends), "the copy failed"
    is_same = filecmp.cmp(folder / "in", folder / "out", shallow=False)
    assert is_same, "the bytes delivered are not those sent"
    return megabytes / seconds
