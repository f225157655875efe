"""Under a wall clock that is wrong, or steps."""

import glob

import pytest

import wire
from processes import QUICK, run

FAKETIME = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")


@pytest.fixture
def fake_wall_clock(tmp_path):
    """An environment for a process, and a function that sets that process's wall clock."""
    if not FAKETIME:
        pytest.skip("needs libfaketime")

    def set_clock(spec):
        (tmp_path / "next").write_text(spec)
        (tmp_path / "next").replace(tmp_path / "clock")

    set_clock("+0")
    env = {"LD_PRELOAD": FAKETIME[0], "FAKETIME_TIMESTAMP_FILE": str(tmp_path / "clock")}
    # With its "monotonic fix", a wait for the GIL can stall a process for over half a second.
    env["FAKETIME_FORCE_MONOTONIC_FIX"] = "0"
    return env | {"FAKETIME_NO_CACHE": "1", "DONT_FAKE_MONOTONIC": "1"}, set_clock


def test_a_wall_step_of_a_day_each_way_is_reported_and_harmless(listen, connect, fake_wall_clock):
    env, set_clock = fake_wall_clock
    a = listen(*QUICK, env=env)
    b = connect(a.address, *QUICK, env=env)
    b.says("linked")
    for spec, report in (("+1d", r"\+86400"), ("+0", "-86400")):
        set_clock(spec)
        for daemon in (a, b):
            daemon.says(rf"^chatterd: wall clock stepped by {report}\.000s$")
    assert "timed out" not in a.out + b.out


@pytest.mark.parametrize("step", ["+1d", "-1d"])
def test_a_wall_step_does_not_change_a_wait(start, server, fake_wall_clock, step):
    env, set_clock = fake_wall_clock
    waiting = start("wait", "--peer", f"A@127.0.0.1:{server.getsockname()[1]}", env=env)
    server.accept()[0].close()
    set_clock(step)
    server.accept()[0].close()
    with server.accept()[0] as sock:
        sock.sendall(wire.join("A"))
        assert (waiting.wait(), sock.recv(100)) == (0, b"")


def test_a_key_works_in_1970(tmp_path, listen, connect, fake_wall_clock):
    env, set_clock = fake_wall_clock
    run("keygen", key := tmp_path / "key.pem")
    set_clock("@1970-01-02 00:00:00")
    a = listen("--key", key, "--timestamps", env=env)
    connect(a.address, "--key", key, env=env)
    a.says(r"^1970-01-0\dT[\d:.]+Z \d+\.\d{6} chatterd: A linked with B$")
