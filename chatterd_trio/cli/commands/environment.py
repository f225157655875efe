"""Options from the environment: CHATTERD_TIMEOUT_MS for --timeout-ms. Flags win."""

import argparse
import os
import shlex
from collections.abc import Sequence
from typing import Final

_ON: Final = ("1", "true", "yes", "on")
_OFF: Final = ("0", "false", "no", "off")
_PKI: Final = {"tls_cert", "tls_key", "tls_ca"}
# A flag also wins over the variables that it could not be used with.
_RIVALS: Final = (
    ({"raw"}, {"json"}, {"ui"}),
    ({"key"}, _PKI, {"plaintext"}),
    ({"plaintext"}, {"revoked"}),
    ({"file"}, {"peer"}),
    ({"stdio"}, {"raw", "json", "ui", "no_stdin", "state", "output", "follow", "metrics"}),
    ({"no_stdin"}, {"exit_on_eof", "json_input"}),
)


def words_for(parser: argparse.ArgumentParser, argv: Sequence[str]) -> list[str]:
    """What the variables add to a command's arguments. An empty one counts as unset."""
    flags = {word.partition("=")[0] for word in argv}
    options = [each for each in parser._actions if each.option_strings and each.dest != "help"]
    settled = {each.dest for each in options if flags.intersection(each.option_strings)}
    for rivals in _RIVALS:
        if chosen := [each for each in rivals if each & settled]:
            settled = settled.union(*(each for each in rivals if each not in chosen))
    words = []
    for option in options:
        variable = f"CHATTERD_{option.dest.upper()}"
        if option.dest not in settled and (text := os.environ.get(variable)):
            try:
                words += _words(option, text)
            except (ValueError, argparse.ArgumentTypeError) as error:
                parser.error(f"{variable}: {error}")
    return words


def _words(option: argparse.Action, text: str) -> list[str]:
    flag, *negation = (each for each in option.option_strings if each.startswith("--"))
    if option.nargs == 0:
        if text.lower() not in _ON + _OFF:
            raise ValueError(f"expected 1 or 0, not {text!r}")
        return [flag] if text.lower() in _ON else negation
    if callable(option.type):
        option.type(text)  # so that a mistake is named for the variable
    values = shlex.split(text) if isinstance(option.default, list) else [text]
    return [f"{flag}={value}" for value in values]
