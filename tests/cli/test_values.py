"""Units, and options from the environment."""

import pytest

from chatterd_trio.cli.commands.arguments import parse

LISTEN = ["listen", "--name", "A", "--addr", "127.0.0.1:0"]


@pytest.mark.parametrize(
    ("flag", "text", "value"),
    [
        ("--timeout-ms", "250", 250),
        ("--timeout-ms", "30s", 30_000),
        ("--timeout-ms", "1.5m", 90_000),
        ("--timeout-ms", "1h30m", 5_400_000),
        ("--keep-absent-ms", "7d", 604_800_000),
        ("--buffer-bytes", "64M", 64 << 20),
        ("--buffer-bytes", "512kib", 512 << 10),
        ("--spool-bytes", "1.5G", 3 << 29),
    ],
)
def test_a_value_may_have_a_unit(flag, text, value):
    assert getattr(parse([*LISTEN, flag, text]), flag[2:].replace("-", "_")) == value


@pytest.mark.parametrize(
    "word", ["--timeout-ms=0s", "--timeout-ms=5M", "--timeout-ms=1.5", "--buffer-bytes=1s"]
)
def test_a_wrong_unit_is_a_usage_error(word, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse([*LISTEN, word])
    assert "or a" in capsys.readouterr().err


@pytest.fixture
def parse_with(monkeypatch):
    def parse_with(*words, **variables):
        for name, text in variables.items():
            monkeypatch.setenv(f"CHATTERD_{name}", text)
        return parse(words)

    return parse_with


def test_each_kind_of_option_comes_from_the_environment(parse_with):
    variables = {"NAME": "-x", "ADDR": "unix:a", "TIMEOUT_MS": "9s", "RAW": "1", "RELAY": "no"}
    args = parse_with("listen", **variables, FOLLOW="*.log 'a b'", KEY="", COMPRESS="0")
    assert (args.name, args.addr, args.timeout_ms, args.follow) == (
        "-x",
        "unix:a",
        9000,
        ["*.log", "a b"],
    )
    assert (args.raw, args.relay, args.key, args.compress) == (True, False, None, False)


def test_flags_win_also_over_what_they_exclude(parse_with):
    variables = {"NAME": "B", "RAW": "1", "KEY": "k", "FOLLOW": "a", "TIMEOUT_MS": "nonsense"}
    args = parse_with(
        *LISTEN, "--json", "--plaintext", "--follow=b", "--timeout-ms", "5", **variables
    )
    assert (args.name, args.raw, args.key, args.follow) == ("A", False, None, ["b"])
    assert parse_with("keygen", "file").name is None


def test_a_bad_variable_is_named(parse_with, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse_with(*LISTEN, RAW="maybe")
    assert "CHATTERD_RAW: expected 1 or 0" in capsys.readouterr().err
