"""What is known of a link's connections, also when it has none."""

from collections.abc import Callable

from ..wire.control import Holding

NameCheck = Callable[[str | None], str | None]  # says why a peer is not let in, or not by that name


class Vitals:
    __slots__ = (
        "address",
        "connections",
        "heard_at",
        "holding",
        "timeout",
        "told_at",
        "why_barred",
    )

    def __init__(self, timeout: float) -> None:
        self.address: str | None = None
        self.why_barred: NameCheck | None = None
        self.timeout = timeout
        self.connections = 0  # with those of its elders
        self.heard_at: float | None = None  # on the last that has ended, and had got going
        self.holding: Holding | None = None  # what the peer last said
        self.told_at = 0.0

    def connect(self, address: str, why_barred: NameCheck) -> None:
        self.address, self.why_barred = address, why_barred
        self.connections += 1

    def agree(self, timeout: float) -> None:
        self.timeout = timeout

    def disconnect(self, heard_at: float) -> None:
        self.heard_at = heard_at

    def succeed(self, elder: "Vitals") -> None:
        self.connections += elder.connections

    def hear(self, holding: Holding, now: float) -> None:
        self.holding, self.told_at = holding, now
