"""The `keygen` command."""

import sys
from argparse import Namespace

from ... import describe_key, generate_key
from ..failure import Failure
from ..text.escape import printable
from .printing import write_out


def run(args: Namespace) -> None:
    """Raises Failure or KeyFileError, and ValueError for a bad argument."""
    path, is_device = args.file, args.name is not None or args.signed_by is not None
    if is_device and (args.show or args.authority):
        raise ValueError(
            "--name and --signed-by make a device's key, and exclude the other options"
        )
    if args.show:
        facts = describe_key(path)._asdict().items()
        return write_out("".join(f"{key}: {printable(value)}\n" for key, value in facts if value))
    if is_device and None in (args.name, args.signed_by):
        raise ValueError("--name and --signed-by go together")
    try:
        generate_key(path, authority=args.authority, name=args.name, signed_by=args.signed_by)
    except FileExistsError:
        raise Failure(f"{path} exists, and a key is never overwritten") from None
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
    advice = f"give it to {args.name if is_device else 'both ends'} as --key"
    if args.authority:
        advice = "keep it off the running hosts, and make their keys with --name and --signed-by"
    print(printable(f"chatterd: wrote {path}; {advice}"), file=sys.stderr)
