"""What systemd is told."""

import contextlib
import socket
import subprocess

import pytest

from processes import PATIENCE, eventually


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_is_told(listen, plain, tmp_path, cleanup, abstract):
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.settimeout(PATIENCE)
    manager.bind("\0" * abstract + str(tmp_path / "n"))

    def hears(state):
        eventually(lambda: state in manager.recv(1000).decode().split("\n"))

    a = listen(
        env={"NOTIFY_SOCKET": "@" * abstract + str(tmp_path / "n"), "WATCHDOG_USEC": "400000"}
    )
    hears("READY=1")
    plain(a.address)
    hears("STATUS=1 linked")
    hears("WATCHDOG=1")
    a.process.terminate()
    hears("STOPPING=1")


@pytest.fixture
def busy_manager(tmp_path, cleanup):
    """A notify socket whose queue is full."""
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(path := str(tmp_path / "notify"))
    manager.settimeout(PATIENCE)
    sent = None
    while sent != 0:  # a sender's own buffer may fill before the queue does
        sent, other = 0, cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        with contextlib.suppress(BlockingIOError):
            while True:
                sent += other.sendto(b"-", socket.MSG_DONTWAIT, path)
    return manager


def next_state(manager):
    while (message := manager.recv(1000)) == b"-":
        pass
    return message.decode().split("\n")[0]


def test_a_busy_systemd_hears_ready_and_the_last_status(listen, plain, busy_manager):
    a = listen(env={"NOTIFY_SOCKET": busy_manager.getsockname()})
    for name in "PQ":
        plain(a.address, name)
        a.says(f"linked with {name}")
    assert [next_state(busy_manager) for _ in range(2)] == ["READY=1", "STATUS=2 linked"]


def test_a_busy_systemd_hears_stopping_from_a_run_that_is_over(listen, busy_manager, prelude):
    # The pause between its last attempts lasts until the test has made room.
    pause = "import os, time; time.sleep = lambda _: (os.write(2, b'pausing'), os.read(0, 1))"
    a = listen(
        "-n",
        env={"NOTIFY_SOCKET": busy_manager.getsockname()} | prelude(pause),
        stdin=subprocess.PIPE,
    )
    a.says("listening")
    a.process.terminate()
    a.says("pausing")
    for _ in range(2):
        busy_manager.recv(1000)
    a.process.stdin.close()
    assert [next_state(busy_manager) for _ in range(2)] == ["READY=1", "STOPPING=1"]
    assert a.wait() == 0
