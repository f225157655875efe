"""The `status` command: a running daemon's peers, from its metrics server."""

import http.client
import json
import os
import sys
import time
from argparse import Namespace
from typing import Final

from ... import Address
from ..failure import Failure
from ..text.escape import printable
from .printing import write_out
from .table import Fields, table, worst_first

_TIMEOUT: Final = 10.0
_MAX_BYTES: Final = 256 << 20
_WATCH_PERIOD: Final = 2.0
_CLEAR: Final = "\x1b[H\x1b[2J"
_CLIPPED: Final = "\x1b[?7l{}\x1b[?7h"  # rows that wrapped would push the worst off the top


def run(args: Namespace) -> None:
    """Raises Failure, unless it is watching."""
    if not args.watch:
        return write_out("\n".join(_look(args.address, as_json=args.json)) + "\n")
    is_screen = os.isatty(1) and not args.json
    while True:
        next_at = time.monotonic() + _WATCH_PERIOD
        try:
            lines = _look(args.address, as_json=args.json)
        except Failure as failure:
            lines = [f"chatterd: {printable(str(failure))}"]
            if not is_screen:
                print(lines.pop(), file=sys.stderr)
        if is_screen:
            height = os.get_terminal_size(1).lines or 24
            write_out(_CLEAR + _CLIPPED.format("\n".join(lines[: height - 1])) + "\n")
        elif lines:
            write_out("\n".join(lines) + "\n" * (1 if args.json else 2))
        time.sleep(max(next_at - time.monotonic(), 0))


def _look(address: Address, *, as_json: bool) -> list[str]:
    try:
        status: Fields = json.loads(_fetch(address))
        status["peers"].sort(key=worst_first)
        return [json.dumps(status)] if as_json else table(status)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Failure(f"cannot get the status from {address}: {reason}") from None
    except (
        http.client.HTTPException,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ):
        raise Failure(
            f"{address} gave no status: it must be a daemon's --metrics address"
        ) from None


def _fetch(address: Address) -> bytes:
    connection = http.client.HTTPConnection(*address, timeout=_TIMEOUT)
    try:
        connection.request("GET", "/status")
        return connection.getresponse().read(_MAX_BYTES)
    except ConnectionResetError:  # as a link's own port does
        raise http.client.HTTPException from None
    finally:
        connection.close()
