"""From arguments to a command, and from its end to an exit status."""

import os
import sys
from argparse import Namespace

from ... import KeyFileError, NatsError, StateError
from ..failure import Failure
from ..text.escape import printable
from . import arguments
from .printing import write_out
from .security import security, usage_errors


def main() -> int:
    args = arguments.parse(sys.argv[1:])
    _occupy_closed_descriptors()
    try:
        return _run(args) or 0
    except (Failure, KeyFileError, NatsError, StateError) as failure:
        print(f"chatterd: error: {printable(str(failure))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _run(args: Namespace) -> int | None:
    """Each command imports only what it uses."""
    match args.command:
        case "listen" | "connect":
            from . import link

            return link.run(args)
        case "status":
            from . import status

            status.run(args)
        case "wait":
            from . import wait

            with usage_errors(args):
                wait.run(args, {} if args.peer is None else security(args))
        case "keygen":
            from . import keygen

            with usage_errors(args):
                keygen.run(args)
        case "clockprobe":
            from . import probe

            write_out(probe.run(args.samples, args.json) + "\n")
        case "completion":
            from . import manual

            manual.print_completion(args.shell)
        case "man":
            from . import manual

            manual.print_man_page()
    return None


def _occupy_closed_descriptors() -> None:
    """Or a socket would take the number, and be read as stdin or written as stdout."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:
            os.open(os.devnull, os.O_RDONLY)  # so that a write to it still fails
