"""The `wait` command: until a file exists or a listener answers."""

import os
import signal
from argparse import Namespace

import trio

from ... import Options, peek
from ...timing import BudgetExceeded, wait_until
from ..failure import Failure


def run(args: Namespace, security: Options) -> None:
    """Raises Failure at the end of the budget, and ValueError for a bad argument."""
    if os.getpid() == 1:
        # The kernel drops a signal for which a container's first process has no handler. This
        # one does as the default would, with the status that a shell reports for it.
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    trio.run(_wait, args, security)


async def _wait(args: Namespace, security: Options) -> None:
    async def is_ready() -> bool:
        if args.peer is None:
            os.stat(args.file)
        else:
            await peek(args.peer, **security)
        return True

    try:
        await wait_until(is_ready, args.budget_ms / 1000, retry_on=(OSError,))
    except BudgetExceeded as exceeded:
        error = exceeded.last_error
        reason = getattr(error, "strerror", None) or error or "no answer"
        what = args.file if args.peer is None else args.peer
        raise Failure(f"{what} was not ready within {args.budget_ms}ms: {reason}") from None
