"""From arguments to a command, and from its end to an exit status."""

import contextlib
import os
import random
import resource
import sys
from argparse import Namespace
from collections.abc import Iterator

import trio

from ... import (
    DEFAULT_SPOOL_BYTES,
    MAX_STREAMS,
    MAX_UNJOINED,
    Endpoint,
    KeyFileError,
    Options,
    StateError,
    Tls,
    UnprotectedError,
    connect,
    generate_key,
    listen,
)
from .. import daemon
from ..failure import Failure
from ..pipes.transfer import will_finish
from ..text.escape import printable
from . import arguments, checks, wait


def main() -> int:
    args = arguments.parse(sys.argv[1:])
    _occupy_closed_descriptors()
    try:
        match args.command:
            case "clockprobe":
                _clockprobe(args)
            case "keygen":
                _keygen(args.file)
            case "wait":
                with _usage_errors(args):
                    wait.run(args, _security(args))
            case _:
                return _link(args)
    except (Failure, KeyFileError, StateError) as failure:
        print(f"chatterd: error: {printable(str(failure))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _occupy_closed_descriptors() -> None:
    """Or a socket would take the number, and be read as stdin or written as stdout."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:
            os.open(os.devnull, os.O_RDONLY)  # so that a write to it still fails


def _clockprobe(args: Namespace) -> None:
    from . import probe

    text = probe.run(args.samples, args.json) + "\n"
    try:
        os.write(1, text.encode())
    except OSError as error:
        raise Failure(f"cannot write to stdout: {error.strerror}") from None


def _keygen(path: str) -> None:
    try:
        generate_key(path)
    except FileExistsError:
        raise Failure(f"{path} exists, and a key is never overwritten") from None
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
    print(f"chatterd: wrote {printable(path)}; give it to both ends as --key", file=sys.stderr)


def _security(args: Namespace) -> Options:
    pki = [args.tls_cert, args.tls_key, args.tls_ca]
    if 0 < pki.count(None) < len(pki):
        args.usage_error("--tls-cert, --tls-key and --tls-ca go together")
    if (args.key is not None) + (None not in pki) + args.plaintext > 1:
        args.usage_error("choose one of --key, the --tls-* options and --plaintext")
    if args.key is not None:
        return {"tls": Tls.from_key(args.key)}
    if None not in pki:
        return {"tls": Tls(cert=args.tls_cert, key=args.tls_key, ca=args.tls_ca)}
    return {"plaintext": args.plaintext}


@contextlib.contextmanager
def _usage_errors(args: Namespace) -> Iterator[None]:
    try:
        yield
    except UnprotectedError:
        args.usage_error(
            "the address is not loopback: protect the link with --key FILE (made by `chatterd-trio"
            " keygen FILE`), or pass --plaintext to do without, as v3 programs need"
        )
    except ValueError as error:
        args.usage_error(str(error))


def _link(args: Namespace) -> int:
    with _usage_errors(args):
        checks.check(args)
    options: Options = {
        **_security(args),
        "heartbeat": args.heartbeat_ms / 1000,
        "timeout": args.timeout_ms / 1000,
        "buffer_bytes": args.buffer_bytes,
        "once": args.once,
        "will_finish": will_finish(args),
        "raw": args.raw,
        "confirm": "auto" if args.output is None else "manual",
        "message": args.message,
        "state": args.state,
        "spool_bytes": args.spool_bytes or DEFAULT_SPOOL_BYTES,
        "exactly_once": args.state is not None and args.output is not None,
    }
    if tls := options.get("tls"):
        tls.check_own_name(args.name)
    block: contextlib.AbstractAsyncContextManager[Endpoint]
    for_peers = args.max_peers + MAX_UNJOINED if args.command == "listen" else 0
    _allow_descriptors(for_peers + 2 * MAX_STREAMS + 512)
    keep_absent = args.keep_absent_ms and args.keep_absent_ms / 1000
    with _usage_errors(args):
        if args.command == "listen":
            block = listen(
                args.addr,
                name=args.name,
                relay=args.relay,
                max_peers=args.max_peers,
                keep_absent=keep_absent,
                stall=args.stall_ms and args.stall_ms / 1000,
                **options,
            )
        else:
            block = connect(
                args.peer,
                name=args.name,
                backoff=args.backoff_ms / 1000,
                max_backoff=args.max_backoff_ms / 1000,
                rng=random.Random(args.seed),
                fast_redial=args.fast_redial,
                give_up=args.give_up_ms and args.give_up_ms / 1000,
                keep_absent=keep_absent,
                guest=args.stdio is not None,
                **options,
            )
    if args.stdio is not None:
        from ..tunnels import stdio

        return trio.run(stdio.run, args, block)
    return trio.run(daemon.run, args, block, tls)


def _allow_descriptors(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))
