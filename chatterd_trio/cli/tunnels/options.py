"""The values of `--expose` and `--forward`, and what the three options exclude."""

from argparse import Namespace
from typing import Final, NamedTuple, Self

from ... import Address
from ...forwarding import Exposed, check_service

_NOT_WITH_STDIO: Final = (
    *("expose", "forward", "follow", "state", "output", "message"),
    *("raw", "json", "no_stdin", "metrics", "history"),
)


class Forward(NamedTuple):
    address: str
    peer: str | None
    name: str

    @classmethod
    def parse(cls, text: str, *, listens: bool) -> Self:
        where, _, service = text.partition("=")
        peer, _, name = service.rpartition("/") if listens else ("", "", service)
        if not (where and name) or (listens and not peer):
            form = "[HOST:]PORT=" + ("PEER/NAME" if listens else "NAME")
            raise ValueError(f"expected --forward {form}, not {text!r}")
        check_service(name, peer or None)
        address = Address.parse(where if ":" in where else f"127.0.0.1:{where}")
        return cls(str(address), peer or None, name)


def check_tunnels(args: Namespace) -> None:
    """Raises ValueError."""
    if args.exit_on_eof or args.once or args.ui:
        raise ValueError("--expose, --forward and --stdio exclude --exit-on-eof, --once and --ui")
    if args.stdio == "":
        raise ValueError("--stdio needs the name of what the peer exposes")
    if args.stdio is not None:
        check_service(args.stdio)
    for option in _NOT_WITH_STDIO if args.stdio is not None else ():
        if getattr(args, option):
            raise ValueError(
                f"--stdio carries one stream, so it excludes --{option.replace('_', '-')}"
            )
    if args.expose and args.plaintext:
        raise ValueError("--expose with --plaintext would open the target to anyone: use --key")


def parse_tunnels(args: Namespace) -> tuple[list[Exposed], list[Forward]]:
    """Raises ValueError."""
    exposed = list(map(Exposed.parse, args.expose))
    names = [each.name for each in exposed]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"--expose gives the name {twice} twice")
    return exposed, [Forward.parse(each, listens=args.command == "listen") for each in args.forward]
