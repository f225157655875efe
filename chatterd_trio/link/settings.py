"""The options that both roles take. docs/library.md explains each."""

import contextlib
import math
from typing import Self, TypedDict

import attrs

from ..timing import Clocks
from ..transport.address import Address, check_name, to_bytes
from ..transport.dialling import Dialled, dial
from ..transport.tcp import Network, TcpNetwork
from ..transport.tls import Tls
from ..wire.frames import MAX_PAYLOAD


class Options(TypedDict, total=False):
    heartbeat: float
    timeout: float
    linger: float
    buffer_bytes: int
    message: str | None
    tls: Tls | None
    plaintext: bool
    network: Network
    clocks: Clocks | None


class UnprotectedError(ValueError):
    """An address that is not loopback was given with neither `tls` nor `plaintext=True`."""


def check_positive(**values: float | None) -> None:
    for option, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{option} must be a positive, finite number, not {value!r}")


@attrs.frozen(kw_only=True, eq=False)
class Settings:
    name: str
    address: Address
    heartbeat: float = 1.0
    timeout: float = 3.0
    linger: float = 10.0
    buffer_bytes: int = 8 << 20
    message: str | None = None
    tls: Tls | None = None
    plaintext: bool = False
    network: Network = attrs.Factory(TcpNetwork)
    clocks: Clocks | None = None

    @classmethod
    def of(cls, name: str, address: Address, options: Options) -> Self:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"no such option for this role: {', '.join(sorted(unknown))}")
        return cls(name=name, address=address, **options)

    def dial(self, peer_name: str) -> contextlib.AbstractAsyncContextManager[Dialled]:
        return dial(
            self.network, self.address, tls=self.tls, peer_name=peer_name, timeout=self.timeout
        )

    def __attrs_post_init__(self) -> None:
        check_name(self.name)
        check_positive(heartbeat=self.heartbeat, timeout=self.timeout, linger=self.linger)
        check_positive(buffer_bytes=self.buffer_bytes)
        if (size := len(to_bytes(self.message or ""))) > MAX_PAYLOAD:
            raise ValueError(
                f"the message is too long: {size} bytes, and {MAX_PAYLOAD} fit a frame"
            )
        if not isinstance(self.tls, Tls | None):
            raise ValueError(f"tls must be a Tls, such as Tls.from_key(FILE), not {self.tls!r}")
        if self.tls and self.plaintext:
            raise ValueError("TLS and plaintext exclude each other")
        exposed = isinstance(self.network, TcpNetwork) and not self.address.is_loopback
        if exposed and not (self.tls or self.plaintext):
            raise UnprotectedError(
                f"{self.address} is not a loopback address: pass tls=Tls.from_key(FILE) to protect"
                " the link, or plaintext=True to do without"
            )
