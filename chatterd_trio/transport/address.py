"""HOST:PORT and NAME@HOST:PORT."""

import ipaddress
from typing import NamedTuple, Self

from ..wire.frames import check_name


class Address(NamedTuple):
    """A host, as a name or a number, and a port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """From HOST:PORT, with an IPv6 host in brackets. Raises ValueError."""
        host, _, port = text.rpartition(":")
        if host.startswith("[") and host.endswith("]"):
            host = host[1:-1]
        elif ":" in host:
            raise ValueError(f"an IPv6 address needs brackets, as in [::1]:9000, not {text!r}")
        if not host:
            raise ValueError(f"expected an address as HOST:PORT, not {text!r}")
        if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) <= 0xFFFF):
            raise ValueError(f"the port must be a number from 0 to 65535, not {port!r}")
        return cls(host, int(port))

    @property
    def is_loopback(self) -> bool:
        """Judged without a lookup, whose answer could change before the next dial."""
        try:
            ip = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host.lower() == "localhost"
        return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_peer(text: str) -> tuple[str, Address]:
    name, at, rest = text.rpartition("@")
    if not at:
        raise ValueError(f"expected a peer as NAME@HOST:PORT, not {text!r}")
    address = Address.parse(rest)
    if not address.port:
        raise ValueError("a peer's port must be a number from 1 to 65535, not 0")
    return check_name(name), address
