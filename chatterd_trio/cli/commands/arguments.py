"""The commands and their options. A usage error exits 2."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from typing import Final

from ... import DEFAULT_MAX_PEERS, DEFAULT_SPOOL_BYTES, Address, __version__

_EXAMPLES: Final = """\
examples:
  pipe a file, through any number of dropped connections:
    chatterd-trio listen  --name A --addr 127.0.0.1:9000 --raw --once > out
    chatterd-trio connect --name B --peer A@127.0.0.1:9000 --raw --exit-on-eof < in

  ship logs, each line exactly once, whatever is killed or rotated:
    chatterd-trio listen  --name A --addr 127.0.0.1:9000 --raw --state a --output '{peer}/{source}'
    chatterd-trio connect --name B --peer A@127.0.0.1:9000 --raw --state b --follow '*.log'

  keep ssh alive through outages (host-a, then the laptop):
    chatterd-trio listen --name A --addr 0.0.0.0:9000 --key link.pem --expose ssh=127.0.0.1:22
    ssh -o ProxyCommand='chatterd-trio connect --name B --peer A@host-a:9000 \\
        --key link.pem --stdio ssh' host-a

  chat between hosts (copy link.pem to each):
    chatterd-trio keygen link.pem
    chatterd-trio listen  --name A --addr 0.0.0.0:9000 --key link.pem --relay --ui
    chatterd-trio connect --name B --peer A@host-a:9000 --key link.pem --ui

`chatterd-trio COMMAND --help` lists a command's options."""

# Their values may begin with a dash, which argparse takes for a flag. So they are marked with a
# character that no argument can hold.
_FREE_TEXT_FLAGS: Final = ("--message", "--name", "--peer")
_MARK: Final = "\0"


def _mark_free_text(argv: Sequence[str]) -> Iterator[str]:
    words = iter(argv)
    for word in words:
        flag, equals, value = word.partition("=")
        if (
            flag in _FREE_TEXT_FLAGS
            and (text := value if equals else next(words, None)) is not None
        ):
            yield f"{flag}={_MARK}{text}"
        else:
            yield word


def _free_text(value: str) -> str:
    return value.removeprefix(_MARK)


def _integer(least: int, most: int | None = 10**12) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit()) or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected an integer from {least}, not {text!r}")
        if most is not None and int(text) > most:
            raise argparse.ArgumentTypeError(f"{text} is too large; the most is {most}")
        return int(text)

    return parse


def _address(text: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _number(group: argparse._ActionsContainer, flag: str, default: int | None, about: str) -> None:
    about += "" if default is None else f" (default {default})"
    group.add_argument(flag, type=_integer(1), default=default, metavar="N", help=about)


def _switch(group: argparse._ActionsContainer, *flags: str, about: str) -> None:
    group.add_argument(*flags, action="store_true", help=about)


def _security(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("security (an address that is not loopback needs one kind)")
    group.add_argument("--key", metavar="FILE", help="TLS with a file from keygen, at both ends")
    group.add_argument("--tls-cert", metavar="FILE", help="TLS with a PKI: our certificate")
    group.add_argument("--tls-key", metavar="FILE", help="its private key")
    group.add_argument("--tls-ca", metavar="FILE", help="who signs the peers' certificates")
    _switch(group, "--plaintext", about="no protection, as v3 programs need")


def _tunnels(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("connections that outlive the network")
    about = "let peers reach HOST:PORT or a Unix socket by that name; @PEER,PEER limits who"
    group.add_argument("--expose", action="append", default=[], metavar="NAME=TARGET", help=about)
    about = "listen there, and reach what the peer exposes; a listener gives =PEER/NAME"
    form = "[HOST:]PORT=NAME"
    group.add_argument("--forward", action="append", default=[], metavar=form, help=about)
    if parser.prog.endswith("connect"):
        about = "join stdin and stdout to what the peer exposes, as for ssh's ProxyCommand"
        group.add_argument("--stdio", metavar="NAME", help=about)


def _link(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", required=True, type=_free_text, help="our name, 1 to 255 bytes")
    link = parser.add_argument_group("link")
    _number(link, "--heartbeat-ms", 1000, "period of our PINGs")
    _number(link, "--timeout-ms", 3000, "silence after which a peer is dead")
    _number(link, "--backoff-ms", 200, "first backoff window")
    _number(link, "--max-backoff-ms", 5000, "largest backoff window")
    about = "how long an absent peer's streams and lines are kept (default an hour)"
    _number(link, "--keep-absent-ms", None, about)
    link.add_argument("--seed", type=_integer(0, None), metavar="S", help="repeat the same delays")
    link.add_argument("--message", type=_free_text, metavar="TEXT", help="send this on each link")
    about = "how much may be unconfirmed (default 8 MiB, and up to 64 MiB on a long, fast path)"
    _number(link, "--buffer-bytes", None, about)
    _security(parser)
    streams = parser.add_argument_group("input and output")
    _switch(streams, "-n", "--no-stdin", about="leave stdin unread")
    _switch(streams, "--exit-on-eof", about="send a transfer: exit once all of stdin is confirmed")
    _switch(streams, "--once", about="take a transfer: exit once the one peer has finished")
    form = streams.add_mutually_exclusive_group()
    _switch(form, "--raw", about="only the peers' bytes on stdout; status lines on stderr")
    _switch(form, "--json", about="one JSON object for each event")
    _switch(form, "--ui", about="a chat screen")
    about = "write messages there, synced to disk; {peer} and {source} become file names"
    streams.add_argument("--output", metavar="PATH", help=about)
    about = "send the lines of these files as they grow, through rotations; needs --state"
    streams.add_argument("--follow", action="append", default=[], metavar="GLOB", help=about)
    about = "keep what is unconfirmed, and all places, there: a restart is then only a long cut"
    streams.add_argument("--state", metavar="DIR", help=about)
    _number(
        streams,
        "--spool-bytes",
        None,
        f"how much that may hold (default {DEFAULT_SPOOL_BYTES >> 30} GiB)",
    )
    _switch(streams, "--timestamps", about="both clocks before each text line")
    _switch(streams, "-v", "--verbose", about="trace frames on stderr")
    _tunnels(parser)
    streams.add_argument("--metrics", type=_address, metavar="HOST:PORT", help="serve /metrics")


def _listen(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--addr", required=True, metavar="HOST:PORT", help="port 0 picks a free one"
    )
    _link(parser)
    parser.set_defaults(peer=None, stdio=None)
    _switch(parser, "--relay", about="pass what a peer says to all the others")
    _number(parser, "--max-peers", DEFAULT_MAX_PEERS, "most peers linked at once")
    about = "how long a peer that holds others up may take nothing (default ten timeouts)"
    _number(parser, "--stall-ms", None, about)


def _connect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--peer", required=True, type=_free_text, metavar="NAME@HOST:PORT", help="the listener"
    )
    _link(parser)
    _switch(parser, "--fast-redial", about="redial on EOF or a reset, without the timeout")
    _number(parser, "--give-up-ms", None, "exit 1 after this long without a link")


def _wait(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--file", metavar="PATH", help="until it exists")
    what.add_argument("--peer", type=_free_text, metavar="NAME@HOST:PORT", help="until it answers")
    _number(parser, "--budget-ms", 30000, "exit 1 after this long")
    _security(parser)


def _keygen(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="must not exist yet")


def _clockprobe(parser: argparse.ArgumentParser) -> None:
    samples = _integer(1, 1_000_000)
    parser.add_argument("--samples", type=samples, metavar="N", help="time each wait N times")
    _switch(parser, "--json", about="print one JSON object")


_COMMANDS: Final = {
    "listen": (_listen, "take peers on an address"),
    "connect": (_connect, "keep a link to a listener"),
    "wait": (_wait, "wait for a file or a listener, for scripts"),
    "keygen": (_keygen, "make a key file for --key"),
    "clockprobe": (_clockprobe, "measure this machine's clocks and timers"),
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The result's `usage_error` reports a mistake that is found later."""
    parser = argparse.ArgumentParser(
        prog="chatterd-trio",
        description="A TCP link that knows when its peer is gone, comes back and loses nothing.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"chatterd-trio {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (add_options, about) in _COMMANDS.items():
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        command.set_defaults(usage_error=command.error)
        if name in argv:
            add_options(command)
    args, unknown = parser.parse_known_args(list(_mark_free_text(argv)))
    if unknown:
        args.usage_error(f"unrecognized arguments: {' '.join(unknown).replace(_MARK, '')}")
    return args
