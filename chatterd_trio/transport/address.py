"""HOST:PORT, unix:PATH, and NAME@ with a list of those."""

import ipaddress
import re
from typing import Final, NamedTuple, Self

from ..wire.frames import check_name

_UNIX: Final = "unix:"


class Address(NamedTuple):
    """A host, as a name or a number, and a port. A Unix socket is the host `unix:PATH`."""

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

    @classmethod
    def of_path(cls, path: str) -> Self:
        """That of a Unix socket."""
        return cls(_UNIX + path, 0)

    @property
    def path(self) -> str | None:
        """That of its file, if it is a Unix socket."""
        return self.host.removeprefix(_UNIX) if self.host.startswith(_UNIX) else None

    @property
    def is_loopback(self) -> bool:
        """Judged without a lookup, whose answer could change before the next dial."""
        if self.path is not None:
            return True
        try:
            ip = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host.lower() == "localhost"
        return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback

    def __str__(self) -> str:
        if self.path is not None:
            return self.host
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    """For a link, which may also use a Unix socket. `unix:9000` is a port of a host named unix."""
    if not text.startswith(_UNIX) or (path := text.removeprefix(_UNIX)).isdigit():
        return Address.parse(text)
    if not path or "\0" in path:
        raise ValueError(f"expected the path of a socket as unix:PATH, not {text!r}")
    return Address.of_path(path)


def parse_peer(text: str) -> tuple[str, list[Address]]:
    # A name may hold an @, and so may a path.
    before_paths, *_ = re.split(f"(?<=[@,]){_UNIX}", text)
    name, at, _ = before_paths.rpartition("@")
    if not at:
        raise ValueError(f"expected a peer as NAME@HOST:PORT, not {text!r}")
    if re.search(r"@.*:\d+,", name):
        raise ValueError(f"give the name once, as in NAME@HOST:PORT,HOST:PORT, not {text!r}")
    addresses = [parse_address(each.strip()) for each in text[len(name) + 1 :].split(",")]
    if any(not each.port and each.path is None for each in addresses):
        raise ValueError("a peer's port must be a number from 1 to 65535, not 0")
    return check_name(name), list(dict.fromkeys(addresses))
