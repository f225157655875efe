"""The settings that the core decides by. Times are in seconds."""

from typing import NamedTuple

from ..wire.control import Feature, Lineage


class Terms(NamedTuple):
    name: str
    heartbeat: float
    timeout: float
    linger: float
    stall: float  # how long a peer that holds others up may take nothing
    buffer_bytes: int
    max_buffer_bytes: int  # what a buffer may grow to on a long, fast path
    message: bytes | None
    features: Feature
    lineage: Lineage | None = None  # with a state directory, or of a room on NATS
    gather: float = 0.0  # how long messages may wait for others, on a metered link
    history: int = 0  # how many earlier messages a connector asks a room for
    epoch: float = 0.0  # the wall clock less ours, for times that are stored to be shown

    @property
    def has_store(self) -> bool:
        """Whether messages are kept elsewhere than in memory, so that feeds are only windows."""
        return self.lineage is not None

    def needs_whole_stream(self, theirs: Feature) -> bool:
        """Whether a peer's stream is of use to us only from its start to its end."""
        return bool(self.features & (Feature.ONCE | theirs & Feature.WILL_FINISH))
