"""What options mean for each other. Those that cannot work together are a usage error."""

import os
from argparse import Namespace

from ... import Tls


def check(args: Namespace) -> None:
    """Raises ValueError."""
    if args.exit_on_eof and (args.no_stdin or args.ui):
        raise ValueError("--exit-on-eof needs stdin, so it excludes --no-stdin and --ui")
    if args.message is not None and args.raw and args.exit_on_eof:
        raise ValueError("--message would become part of the data, with --raw and --exit-on-eof")
    if args.history and args.once:
        raise ValueError("--history would become part of the transfer, so it excludes --once")
    if args.command == "listen" and args.no_history and not args.relay:
        raise ValueError("--no-history is for a room, so it needs --relay")
    if args.json_input and (args.no_stdin or args.ui or args.once or args.follow):
        raise ValueError("--json-input excludes --no-stdin, --ui, --once and --follow")
    if args.output is not None:
        _check_output(args)
    if args.command == "listen":
        _check_nats(args)
    elif args.guest and (args.once or args.ui or args.history or args.output is not None):
        raise ValueError(
            "a --guest hears nothing, so it excludes --once, --ui, --history and --output"
        )
    _check_state(args)
    if args.expose or args.forward or args.stdio is not None:
        from ..tunnels.options import check_tunnels

        check_tunnels(args)


def imply(args: Namespace) -> None:
    """Set what one option means for another."""
    args.no_stdin |= bool(args.follow)
    if args.expose or args.forward or args.stdio is not None:
        from ..tunnels.options import parse_tunnels

        args.expose, args.forward = parse_tunnels(args)
        args.no_stdin, args.fast_redial = not args.json_input, True


def check_names_are_proved(args: Namespace, tls: Tls | None) -> None:
    if any(each.peers for each in args.expose) and not (tls and tls.checks_names):
        raise ValueError(
            "--expose NAME=TARGET@PEER needs a device's key or the --tls-* options: with a shared"
            " key or none, a peer can take any name"
        )


def _check_output(args: Namespace) -> None:
    from ...files import open_writer

    if args.ui:
        raise ValueError("--ui shows messages on the screen, so it excludes --output")
    # Anything else that is in the way may be put right while we wait.
    if os.path.dirname(args.output) == "/dev" and not os.path.isfile(args.output):
        raise ValueError(f"--output needs a regular file, which can be synced, not {args.output}")
    open_writer(args.output)


def _check_state(args: Namespace) -> None:
    if args.follow and args.state is None:
        raise ValueError("--follow needs --state DIR, in which lines and places are kept")
    if args.spool_bytes and args.state is None and args.nats is None:
        raise ValueError("--spool-bytes needs --state DIR, in which lines and places are kept")
    if args.follow and (args.exit_on_eof or args.once or args.ui):
        raise ValueError("--follow has no end, so it excludes --exit-on-eof, --once and --ui")
    if "" in args.follow:
        raise ValueError("--follow needs a path or a glob")


def _check_nats(args: Namespace) -> None:
    if args.nats is None:
        for name in ("room", "nats_replicas", "nats_creds", "nats_ca", "nats_cert", "nats_key"):
            if getattr(args, name) is not None:
                raise ValueError(f"--{name.replace('_', '-')} needs --nats")
    elif not args.relay:
        raise ValueError("--nats is for a room, so it needs --relay")
    elif args.state is not None or args.follow:
        raise ValueError("--nats excludes --state and --follow: such a listener keeps nothing")
    elif args.once or args.json_input:
        raise ValueError("--nats has no single peers, so it excludes --once and --json-input")
