"""The three programs that open docs/library.md."""

import concurrent.futures
import contextlib
import socket
import sqlite3
import sys
import urllib.request

import pytest

from chatterd_trio import blocking
from examples import PROGRAMS
from processes import PATIENCE, address_of, eventually


@pytest.fixture
def python(start, tmp_path):
    for name, code in PROGRAMS.items():
        (tmp_path / f"{name}.py").write_text(code)
    return lambda *words, **options: start(
        *words, command=[sys.executable], cwd=tmp_path, **options
    )


def test_the_dispatcher_commits_each_job_once_while_workers_are_killed(python, tmp_path, cleanup):
    # It is bound, so that no other test takes the port, and does not listen, so that we can.
    place = cleanup.enter_context(socket.socket())
    place.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    place.bind(("127.0.0.1", 0))
    boss = python("jobs.py", address := address_of(place))
    db = cleanup.enter_context(contextlib.closing(sqlite3.connect(tmp_path / "jobs.db")))

    def rows():
        with contextlib.suppress(sqlite3.OperationalError):
            return db.execute("SELECT * FROM squares ORDER BY job").fetchall()
        return []

    for step, name in enumerate("abac", 1):
        worker = python("jobs.py", address, name)
        eventually(lambda step=step: len(rows()) >= 30 * step)
        worker.process.kill()
    python("jobs.py", address, "d")
    assert (boss.wait(), rows()) == (0, [(job, job * job) for job in range(300)])


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_the_service_starts_and_stops_cleanly_under_uvicorn(python, loop):
    seen = []

    def handler(message):
        seen.append(message.text)
        return message.text.upper()

    with (
        concurrent.futures.ThreadPoolExecutor() as pool,
        blocking.listen("127.0.0.1:0", name="A") as hub,
    ):
        pool.submit(hub.serve, handler)
        words = "-m", "uvicorn", "service:app", "--port", 0, "--loop", loop
        server = python(*words, env={"BACKEND": f"A@{hub.address}"})
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(
            server.says(r"http://127.0.0.1:\d+") + "/ask/hi", None, PATIENCE
        ) as answer:
            assert answer.read() == b'"HI"'
        server.stop()
    assert (sorted(seen), "shutdown complete" in server.err) == (["asked: hi", "hi"], True)


def test_the_script_ships_its_log_now_or_in_its_next_run(python, listen, nobody):
    a = listen("--raw")
    first = python("backup.py", nobody)
    assert (first.wait(), "1 log records wait in" in first.err) == (0, True)
    second = python("backup.py", a.address)
    assert (second.wait(), second.err) == (0, "")
    assert a.out == "INFO the backup is done\n" * 2
