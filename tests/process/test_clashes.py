"""Options that cannot work together."""

import pytest

from processes import run

LISTEN = "listen --name A --addr 127.0.0.1:0"
CONNECT = "connect --name B --peer A@127.0.0.1:1"
ON_NATS = f"{LISTEN} --relay --nats nats://127.0.0.1:1"


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (f"{CONNECT} --raw --exit-on-eof --message hi", "part of the data"),
        (f"{CONNECT} --once --history 5", "part of the transfer"),
        (f"{CONNECT} --guest --output out", "hears nothing"),
        (f"{CONNECT} --stdio x --history 5", "excludes --history"),
        pytest.param(f"{CONNECT} --stdio {'x' * 1025}", "a service's name", id="a long service"),
        pytest.param(f"{LISTEN} --forward 0={'x' * 256}/y", "255", id="a long peer"),
        (f"{LISTEN} --output /dev/null", "a regular file"),
        (f"{LISTEN} --no-history", "needs --relay"),
        (f"{LISTEN} --room ops", "--room needs --nats"),
        (f"{LISTEN} --nats nats://127.0.0.1:1", "needs --relay"),
        (f"{LISTEN} --nat nats://me:s3cret@127.0.0.1:1", "--nat nats://...@127"),
        (f"{ON_NATS} --state here", "keeps nothing"),
        (f"{ON_NATS} --json-input", "no single peers"),
        (f"{ON_NATS} --room a.b", "a room's name"),
        (f"{ON_NATS} --spool-bytes 1K", "at least 1 MiB"),
    ],
)
def test_each_is_refused_with_the_reason(words, reason, tmp_path):
    result = run(*words.split(), cwd=tmp_path)
    assert (result.returncode, reason in result.stderr.splitlines()[-1]) == (2, True)
