"""How often a connection beats, and how long its peer may be silent."""

from typing import Final, NamedTuple

from .. import defaults
from ..wire.control import Feature, Greeting
from .terms import Terms

_MIN_HEARTBEAT: Final = 0.02
_BEATS_PER_TIMEOUT: Final = 3
_LONGEST_GRANT: Final = 300.0


class Pulse(NamedTuple):
    heartbeat: float
    timeout: float


def agree(terms: Terms, theirs: Greeting | None) -> Pulse:
    """Each side works it out from the two greetings, so nothing needs an answer."""
    heartbeat, timeout, is_metered = (
        terms.heartbeat,
        terms.timeout,
        Feature.METERED in terms.features,
    )
    if theirs is None:  # a v3 program will not wait for a metered beat
        return Pulse(min(heartbeat, defaults.HEARTBEAT) if is_metered else heartbeat, timeout)
    their_timeout = theirs.timeout_ms / 1000
    if Feature.METERED in theirs.features and Feature.GRANTS in terms.features:
        heartbeat = max(heartbeat, theirs.heartbeat_ms / 1000)
        timeout = max(timeout, min(their_timeout, _LONGEST_GRANT))
    if is_metered and Feature.GRANTS in theirs.features:
        their_timeout = max(their_timeout, min(timeout, _LONGEST_GRANT))
    return Pulse(min(heartbeat, max(their_timeout / _BEATS_PER_TIMEOUT, _MIN_HEARTBEAT)), timeout)
