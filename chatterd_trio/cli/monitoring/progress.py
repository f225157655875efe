"""A transfer's progress, on a terminal."""

import os
from collections import deque

from ... import Connector, Endpoint
from ...timing import ticks
from ..text.stderr import Stderr


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


async def show_progress(endpoint: Endpoint, stderr: Stderr) -> None:
    recent: deque[tuple[float, int]] = deque(maxlen=8)
    at_first = endpoint.statistics(peers=False)
    spooled = at_first.unconfirmed_bytes - at_first.bytes_sent  # by an earlier run
    async for tick in ticks(0.25):
        now = endpoint.statistics()
        confirmed = max(spooled, 0) + now.bytes_sent - now.unconfirmed_bytes + now.stream_bytes_sent
        recent.append((tick.due, confirmed))
        since, before = recent[0]
        rate = (confirmed - before) / (tick.due - since) if len(recent) > 1 else 0
        silence = min(
            (peer.silence for peer in now.peers if peer.silence is not None), default=None
        )
        if silence is not None:
            state = f"linked, silent for {silence:.0f}s" if silence >= 1.5 else "linked"
        elif not isinstance(endpoint, Connector):
            state = "waiting for a peer"
        else:
            state = f"redial in {now.next_dial_in:.1f}s" if now.next_dial_in else "dialling"
        text = f"{_size(confirmed)} confirmed, {_size(rate)}/s, {state}"
        try:
            width = os.get_terminal_size(2).columns or 80
        except OSError:  # the terminal has hung up
            return
        stderr.show_progress(text[: width - 1])
