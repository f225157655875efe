"""The two signals that stop nothing."""

import signal
from typing import Final

from ... import Connector, Endpoint
from ..text.stderr import Stderr
from . import metrics

USER_SIGNALS: Final = (signal.SIGUSR1, signal.SIGUSR2)


def obey_user_signal(number: int, endpoint: Endpoint, stderr: Stderr) -> None:
    if number == signal.SIGUSR1:
        stderr.say(metrics.snapshot(endpoint))
    elif isinstance(endpoint, Connector):
        endpoint.redial_now()
