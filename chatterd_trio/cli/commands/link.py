"""The `listen` and `connect` commands: from their options to an endpoint's block."""

import contextlib
import random
import resource
from argparse import Namespace
from typing import Any

import trio

from ... import MAX_STREAMS, MAX_UNJOINED, Endpoint, Nats, Options, connect, defaults, listen
from .. import daemon
from ..pipes.transfer import will_finish
from ..process.allocator import keep_buffers
from . import checks
from .security import security, usage_errors


def run(args: Namespace) -> int:
    with usage_errors(args):
        checks.check(args)
        checks.imply(args)
        options = security(args)
        checks.check_names_are_proved(args, tls := options.get("tls"))
        block = _block(args, options)
    for_peers = args.max_peers + MAX_UNJOINED if args.command == "listen" else 0
    _allow_descriptors(for_peers + 2 * MAX_STREAMS + 512)
    keep_buffers()
    if args.stdio is not None:
        from ..tunnels import stdio

        return trio.run(stdio.run, args, block)
    return trio.run(daemon.run, args, block, tls)


def _block(args: Namespace, security: Options) -> contextlib.AbstractAsyncContextManager[Endpoint]:
    options: dict[str, Any] = {
        **security,
        **_given(args, "buffer_bytes", "spool_bytes", "compress", "message", "state"),
        **_given_times(args, "heartbeat", "timeout", "keep_absent"),
        "name": args.name,
        "once": args.once,
        "will_finish": will_finish(args),
        "raw": args.raw,
        "confirm": "auto" if args.output is None else "manual",
        "exactly_once": args.state is not None and args.output is not None,
    }
    if args.command == "listen":
        options |= _given(args, "relay", "max_peers") | _given_times(args, "stall")
        return listen(args.addr, history=not args.no_history, nats=_nats(args), **options)
    options["history"] = defaults.UI_HISTORY if args.ui else 0
    options |= _given(args, "fast_redial", "metered", "history")
    options |= _given_times(args, "backoff", "max_backoff", "give_up")
    is_guest = args.guest or args.stdio is not None
    return connect(args.peer, rng=random.Random(args.seed), guest=is_guest, **options)


def _nats(args: Namespace) -> Nats | None:
    if args.nats is None:
        return None
    files = {"ca": args.nats_ca, "cert": args.nats_cert, "key": args.nats_key}
    given = _given(args, "room") | files
    return Nats(args.nats, replicas=args.nats_replicas, credentials=args.nats_creds, **given)


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    """The rest are left to the library's defaults."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _given_times(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: ms / 1000 for name in names if (ms := getattr(args, f"{name}_ms")) is not None}


def _allow_descriptors(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))
