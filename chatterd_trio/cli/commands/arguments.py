"""The commands and their options. A usage error exits 2."""

import argparse
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, Final

from ... import __version__, defaults
from ..text.quantities import format_duration, format_size
from . import environment, values
from .epilogues import CONDUCT, EXAMPLES

Group = argparse._ActionsContainer


def _time(group: Group, flag: str, about: str, default: float | None = None) -> None:
    """Its value stays None unless it is given, and the library has the default."""
    about += "" if default is None else f" (default {format_duration(default)})"
    group.add_argument(flag, type=values.duration, metavar="TIME", help=about)


def _switch(group: Group, *flags: str, about: str) -> None:
    group.add_argument(*flags, action="store_true", help=about)


def _value(group: Group, flag: str, form: str, about: str, **options: Any) -> None:
    group.add_argument(flag, metavar=form, help=about, **options)


def _repeated(group: Group, flag: str, form: str, about: str) -> None:
    _value(group, flag, form, about, action="append", default=[])


def _security(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("security (an address that is not loopback needs one kind)")
    _value(group, "--key", "FILE", "TLS with a file from keygen: a shared key, or this device's")
    _value(group, "--tls-cert", "FILE", "TLS with a PKI: our certificate")
    _value(group, "--tls-key", "FILE", "its private key")
    _value(group, "--tls-ca", "FILE", "who signs the peers' certificates")
    _value(group, "--revoked", "FILE", "names and fingerprints that are not let in, one a line")
    _switch(group, "--plaintext", about="no protection, as v3 programs need")


def _liveness(parser: argparse.ArgumentParser, *, dials: bool) -> None:
    group, unused = parser.add_argument_group("link"), "" if dials else "; unused here, as in v3"
    _time(group, "--heartbeat-ms", "period of our PINGs", defaults.HEARTBEAT)
    _time(group, "--timeout-ms", "silence after which a peer is dead", defaults.TIMEOUT)
    _time(group, "--backoff-ms", "first backoff window" + unused, defaults.BACKOFF)
    _time(group, "--max-backoff-ms", "largest backoff window" + unused, defaults.MAX_BACKOFF)
    _value(group, "--seed", "S", "repeat the same delays" + unused, type=values.integer(0, None))
    about = "how long an absent peer's streams and lines are kept"
    _time(group, "--keep-absent-ms", about, defaults.KEEP_ABSENT)
    least, most = map(format_size, (defaults.BUFFER_BYTES, defaults.MAX_BUFFER_BYTES))
    about = f"how much may be unconfirmed (default {least}, and up to {most} on a long, fast path)"
    _value(group, "--buffer-bytes", "SIZE", about, type=values.size)
    about = "zstd, both ways, for all but forwarded connections"
    group.add_argument("--compress", action=argparse.BooleanOptionalAction, help=about)
    if dials:
        beat, timeout = map(format_duration, (defaults.METERED_HEARTBEAT, defaults.METERED_TIMEOUT))
        about = f"compress, gather lines, and beat every {beat} with a timeout of {timeout}"
        _switch(group, "--metered", about=about + " at both ends")
        _switch(group, "--fast-redial", about="redial on EOF or a reset, without the timeout")
        _time(group, "--give-up-ms", "exit 1 after this long without a link")


def _input_and_output(parser: argparse.ArgumentParser, *, dials: bool) -> None:
    group = parser.add_argument_group("input and output")
    _value(group, "--message", "TEXT", "send this on each link", type=values.free_text)
    _switch(group, "-n", "--no-stdin", about="leave stdin unread")
    if not dials:
        _switch(group, "--json-input", about='stdin has lines like {"to": "dev2", "text": "..."}')
    _switch(group, "--exit-on-eof", about="send a transfer: exit once all of stdin is confirmed")
    _switch(group, "--once", about="take a transfer: exit once the one peer has finished")
    form = group.add_mutually_exclusive_group()
    _switch(form, "--raw", about="only the peers' bytes on stdout; status lines on stderr")
    _switch(form, "--json", about="one JSON object for each event")
    _switch(form, "--ui", about="a chat screen")


def _files(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("files that arrive exactly once")
    about = "keep what is unconfirmed, and all places, there: a restart is then only a long cut"
    _value(group, "--state", "DIR", about)
    about = f"how much that may hold (default {format_size(defaults.SPOOL_BYTES)})"
    _value(group, "--spool-bytes", "SIZE", about, type=values.size)
    about = "send the lines of these files as they grow, through rotations; needs --state"
    _repeated(group, "--follow", "GLOB", about)
    about = "write messages there, synced to disk; {peer} and {source} become file names"
    _value(group, "--output", "PATH", about)


def _tunnels(parser: argparse.ArgumentParser, *, dials: bool) -> None:
    group = parser.add_argument_group("connections that outlive the network")
    about = "let peers reach HOST:PORT or a Unix socket by that name; @PEER,PEER limits who"
    _repeated(group, "--expose", "NAME=TARGET", about)
    about = "listen there, and reach what the peer exposes; a listener gives =PEER/NAME"
    _repeated(group, "--forward", "[HOST:]PORT=NAME", about)
    if dials:
        about = "join stdin and stdout to what the peer exposes, as for ssh's ProxyCommand"
        _value(group, "--stdio", "NAME", about)


def _watching(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("watching it")
    about = "serve /metrics, /status and /healthz"
    _value(group, "--metrics", "HOST:PORT", about, type=values.address)
    _switch(group, "--timestamps", about="both clocks before each text line")
    _switch(group, "-v", "--verbose", about="trace frames on stderr")


def _link(parser: argparse.ArgumentParser, *, dials: bool) -> None:
    parser.epilog = CONDUCT
    _value(
        parser, "--name", "NAME", "our name, 1 to 255 bytes", required=True, type=values.free_text
    )
    _liveness(parser, dials=dials)
    _security(parser)
    _input_and_output(parser, dials=dials)
    _files(parser)
    _tunnels(parser, dials=dials)
    _watching(parser)


def _nats(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("one room on several listeners")
    about = "keep the room in JetStream: nats://[USER:PASSWORD@]HOST:4222 or tls://, between commas"
    _value(group, "--nats", "URLS", about)
    _value(group, "--room", "NAME", "which room there (default: default)")
    about = "how many servers keep a new room (default 1); --spool-bytes is its size"
    _value(group, "--nats-replicas", "N", about, type=values.integer())
    _value(group, "--nats-creds", "FILE", "log in with a .creds file")
    _value(group, "--nats-ca", "FILE", "who signs the servers' certificates")
    _value(group, "--nats-cert", "FILE", "our certificate, if they ask for one")
    _value(group, "--nats-key", "FILE", "its private key")


def _listen(parser: argparse.ArgumentParser) -> None:
    _value(parser, "--addr", "HOST:PORT", "or unix:PATH; port 0 picks a free one", required=True)
    _link(parser, dials=False)
    parser.set_defaults(peer=None, stdio=None, history=None)
    group = parser.add_argument_group("several peers")
    _switch(group, "--relay", about="pass what a peer says to all the others")
    _switch(group, "--no-history", about="keep nothing of that for --history")
    about = f"most peers linked at once (default {defaults.MAX_PEERS})"
    _value(group, "--max-peers", "N", about, type=values.integer(), default=defaults.MAX_PEERS)
    about = "how long a peer that holds others up may take nothing"
    _time(group, "--stall-ms", f"{about} (default {defaults.STALL_TIMEOUTS} timeouts)")
    _nats(parser)


def _connect(parser: argparse.ArgumentParser) -> None:
    about = "the listener; more addresses may follow after commas, and one may be unix:PATH"
    _value(parser, "--peer", "NAME@HOST:PORT", about, required=True, type=values.free_text)
    _link(parser, dials=True)
    group = parser.add_argument_group("in a room")
    about = f"first get a room's last N messages (default 0, or {defaults.UI_HISTORY} with --ui)"
    _value(group, "--history", "N", about, type=values.integer(0))
    _switch(group, "--guest", about="only speak: be sent no messages, and stay off a room's roll")
    parser.set_defaults(json_input=False, nats=None)


def _status(parser: argparse.ArgumentParser) -> None:
    _value(parser, "address", "HOST:PORT", "the daemon's --metrics", type=values.address_or_url)
    _switch(parser, "--json", about="print one JSON object")
    _switch(parser, "--watch", about="look again every 2 s")


def _wait(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    _value(what, "--file", "PATH", "until it exists")
    _value(what, "--peer", "NAME@HOST:PORT", "until it answers", type=values.free_text)
    about = "exit 1 after this long (default %(default)s)"
    _value(parser, "--budget-ms", "TIME", about, type=values.duration, default="30s")
    _security(parser)


def _keygen(parser: argparse.ArgumentParser) -> None:
    _value(parser, "file", "FILE", "must not exist yet; by default, a key for all peers to share")
    what = parser.add_mutually_exclusive_group()
    _switch(what, "--authority", about="make a key that signs the keys of a fleet's devices")
    _switch(what, "--show", about="make nothing: print the kind, name and fingerprint of FILE")
    _value(parser, "--name", "NAME", "make a key for this name alone", type=values.free_text)
    _value(parser, "--signed-by", "FILE", "the authority of that key")


def _clockprobe(parser: argparse.ArgumentParser) -> None:
    _value(parser, "--samples", "N", "time each wait N times", type=values.integer(1, 1_000_000))
    _switch(parser, "--json", about="print one JSON object")


def _completion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "tcsh"])


_COMMANDS: Final[dict[str, tuple[Callable[[argparse.ArgumentParser], None], str]]] = {
    "listen": (_listen, "take peers on an address"),
    "connect": (_connect, "keep a link to a listener"),
    "status": (_status, "show a running daemon's peers, the worst first"),
    "wait": (_wait, "wait for a file or a listener, for scripts"),
    "keygen": (_keygen, "make a key file for --key, or describe one"),
    "clockprobe": (_clockprobe, "measure this machine's clocks and timers"),
    "completion": (_completion, "print a script that makes a shell complete the options"),
    "man": (lambda parser: None, "print the man page"),
}


def build(
    names: Collection[str] = _COMMANDS,
) -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser, and those of the commands that are named. It knows only them, if any is."""
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
    parser = argparse.ArgumentParser(
        prog="chatterd-trio",
        description="A TCP link that knows when its peer is gone, comes back and loses nothing.",
        epilog=f"{EXAMPLES}\n\n{CONDUCT}",
        **style,
    )
    parser.add_argument("--version", action="version", version=f"chatterd-trio {__version__}")
    commands, named = parser.add_subparsers(dest="command", required=True, metavar="COMMAND"), {}
    for name in [each for each in _COMMANDS if each in names] or _COMMANDS:
        add_options, about = _COMMANDS[name]
        command = commands.add_parser(name, help=about, description=about, **style)
        command.set_defaults(usage_error=command.error)
        if name in names:
            add_options(command)
            named[name] = command
    return parser, named


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The result's `usage_error` reports a mistake that is found later."""
    parser, named = build(argv[:1])
    words = list(values.mark_free_text(argv))
    # CHATTERD_NAME is this host's, and must not decide what kind of key is made.
    if named and argv[0] != "keygen" and not {"-h", "--help"} & set(words):
        words[1:1] = values.mark_free_text(environment.words_for(named[argv[0]], words))
    args, unknown = parser.parse_known_args(words)
    if unknown:
        shown = re.sub(r"(?<=://)\S*@", "...@", " ".join(unknown).replace(values.MARK, ""))
        args.usage_error(f"unrecognized arguments: {shown}")  # without a URL's password
    return args
