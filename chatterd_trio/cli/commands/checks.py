"""Options that cannot work together, or alone. Each is a usage error."""

from argparse import Namespace

from ... import Tls


def check(args: Namespace) -> None:
    """It also sets what one option implies for another. Raises ValueError."""
    if args.exit_on_eof and (args.no_stdin or args.ui):
        raise ValueError("--exit-on-eof needs stdin, so it excludes --no-stdin and --ui")
    if args.json_input and (args.no_stdin or args.ui or args.once or args.follow):
        raise ValueError("--json-input excludes --no-stdin, --ui, --once and --follow")
    if args.output is not None:
        _check_output(args)
    _check_state(args)
    if args.expose or args.forward or args.stdio is not None:
        from ..tunnels.options import check_tunnels

        check_tunnels(args)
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
    open_writer(args.output)


def _check_state(args: Namespace) -> None:
    for flag, is_given in {"--follow": args.follow, "--spool-bytes": args.spool_bytes}.items():
        if is_given and args.state is None:
            raise ValueError(f"{flag} needs --state DIR, in which lines and places are kept")
    if args.follow and (args.exit_on_eof or args.once or args.ui):
        raise ValueError("--follow has no end, so it excludes --exit-on-eof, --once and --ui")
    if "" in args.follow:
        raise ValueError("--follow needs a path or a glob")
    args.no_stdin |= bool(args.follow)
