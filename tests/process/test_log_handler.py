"""LinkHandler, in programs of its own, with the command as its collector."""

import re
import signal
import subprocess
import sys

import pytest

import chatterd_trio as ct
from chatterd_trio.handlers import LinkHandler
from processes import PATIENCE, eventually

CONFIGURE = """
import atexit, logging, logging.config, multiprocessing, os, signal, sys
def configure():
    handler = {{"class": "chatterd_trio.handlers.LinkHandler", "peer": "A@{}", **{}}}
    root = {{"level": 10, "handlers": ["link"]}}
    logging.config.dictConfig({{"version": 1, "handlers": {{"link": handler}}, "root": root}})
def count(word, stop=1000):
    for number in range(stop):
        logging.info("%s %d", word, number)
"""


def command(address, code, **options):
    program = CONFIGURE.format(address, options) + code
    return [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program]


def program(address, code, **options):
    """Returns its stderr."""
    result = subprocess.run(
        command(address, code, **options), capture_output=True, text=True, timeout=PATIENCE
    )
    assert result.returncode == 0, result.stderr
    return result.stderr


def lines(word, stop=1000):
    return [f"{word} {number}" for number in range(stop)]


def heard(a, word):
    return [line for line in a.out.splitlines() if line.startswith(word)]


PROGRAMS = {
    "at exit": "configure(); count('x')",
    "in an earlier atexit": "atexit.register(count, 'x'); configure()",
    "configured twice": "configure(); configure(); count('x')",
    "closed by another dictConfig": """
configure(); logging.config.dictConfig({"version": 1, "disable_existing_loggers": False})
count('x')
""",
    "in a forked child": """
configure(); count('parent')
if not os.fork():
    count('x'); sys.exit()
assert os.wait()[1] == 0
""",
    "in a child that outlives its parent": """
configure(); count('parent')
end, _ = os.pipe()
if not os.fork():
    os.close(_); os.read(end, 1); count('x')
""",
    "in a child of multiprocessing": """
configure(); count('parent')
(child := multiprocessing.get_context("fork").Process(target=count, args=['x'])).start()
child.join()
""",
    "in a shutdown that ends with SIGTERM's default, as uvicorn's does": """
if not os.fork():
    signal.signal(signal.SIGTERM, lambda *_: None); configure(); count('before')
    signal.raise_signal(signal.SIGTERM); count('x')
    signal.signal(signal.SIGTERM, signal.SIG_DFL); signal.raise_signal(signal.SIGTERM)
assert os.wait()[1] == signal.SIGTERM
""",
    "beside a signal handler that logs": """
configure(); signal.signal(signal.SIGALRM, lambda *_: logging.info("alarm"))
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005); count('x')
signal.setitimer(signal.ITIMER_REAL, 0)
""",
    "with its own frames traced": """
configure(); logging.getLogger("chatterd_trio").setLevel(10); count('x')
""",
}


@pytest.mark.parametrize("has_state", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_record_arrives_once(listen, tmp_path, name, has_state):
    a = listen("--raw")
    options = {"state": str(tmp_path / "state")} if has_state else {}
    assert program(a.address, PROGRAMS[name], **options) == ""
    assert heard(a, "x") == lines("x")
    assert heard(a, "parent") == lines("parent") * ("parent" in PROGRAMS[name])


KILLED = {
    "at once": "configure(); count('x'); os.kill(os.getpid(), 9)",
    "with most in the spool": """
configure(); count('x', 990); logging.root.handlers[0].flush()
for number in range(990, 1000): logging.info("x %d", number)
os.kill(os.getpid(), 9)
""",
    "as a pool's worker": """
configure()
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(count, ['x'])
""",
}


@pytest.mark.parametrize("name", KILLED)
def test_with_a_state_directory_a_kill_loses_and_repeats_nothing(listen, tmp_path, name):
    a, state = listen("--raw"), tmp_path / "state"
    subprocess.run(command(a.address, KILLED[name], state=str(state)), timeout=PATIENCE)
    assert program(a.address, "configure()", state=str(state)) == ""
    assert (heard(a, "x"), list(state.glob("journal/*"))) == (lines("x"), [])


def test_the_journal_does_not_grow_with_the_log(listen, tmp_path):
    code = """
configure(); count('x' * 10_000, 3000)
while len(os.listdir(logging.root.handlers[0]._link[0].journal.path)) > 3:
    count('y', 1); logging.root.handlers[0].flush()
"""
    assert program(listen("--raw").address, code, state=str(tmp_path / "state")) == ""


def test_what_any_process_left_in_the_state_directory_is_sent_by_the_next(listen, nobody, tmp_path):
    state = str(tmp_path / "state")
    stderr = program(nobody, PROGRAMS["in a forked child"], state=state)
    assert stderr.count("1000 log records wait in") == 2
    a = listen("--raw")
    waiting = command(a.address, "configure(); input()", state=state)
    with subprocess.Popen(waiting, stdin=subprocess.PIPE) as process:
        eventually(lambda: a.out.count("\n") >= 2000)
        process.communicate(b"\n")
    assert (heard(a, "parent"), heard(a, "x")) == (lines("parent"), lines("x"))


def test_with_the_collector_away_the_program_ends_and_says_what_is_lost(nobody):
    options = {"max_wait": 0.1, "linger": 0.1, "buffer_bytes": 10_000}
    stderr = program(nobody, "configure(); count('x' * 1000, 5000)", **options)
    assert "5000 log records are lost: Connection refused" in stderr


def test_what_is_dropped_is_counted_at_both_ends(listen):
    a = listen("--raw")
    code = "configure(); count('x' * 1000, 5000); print(flush=True); input(); count('later')"
    arguments = command(a.address, code, max_wait=0.1, buffer_bytes=10_000)
    a.process.send_signal(signal.SIGSTOP)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(arguments, text=True, **pipes) as process:
        process.stdout.readline()
        a.process.send_signal(signal.SIGCONT)
        dropped = int(a.says(r"^chatterd-trio: (\d+) log records were dropped here"))
        stderr = process.communicate("\n", PATIENCE)[1]
    assert re.findall(r"(\d+) log records", stderr) == [str(dropped)]
    assert (heard(a, "x"), heard(a, "later")) == (lines("x" * 1000, 5000 - dropped), lines("later"))


def test_mistakes_are_errors_for_whoever_configures_it(tmp_path):
    (tmp_path / "format").write_text("nonsense")
    for error, peer, options in [
        (ValueError, "127.0.0.1:1", {}),
        (ct.UnprotectedError, "A@192.0.2.1:1", {}),
        (TypeError, "A@127.0.0.1:1", {"colour": 1}),
        (ct.KeyFileError, "A@127.0.0.1:1", {"key": tmp_path / "none"}),
        (ct.StateError, "A@127.0.0.1:1", {"state": tmp_path}),
    ]:
        with pytest.raises(error):
            LinkHandler(peer, **options)
