"""Where a room on NATS is, and how to be let in there."""

import os
import re
import ssl
from collections import UserString
from typing import Any, Final
from urllib.parse import unquote

import attrs

from ..store.errors import NatsError
from ..transport.address import Address
from ..transport.keyfiles import Path
from .settings import check_count

_PORT: Final = 4222
_MAX_REPLICAS: Final = 5
_URL: Final = r"(?:(nats|tls)://)?(?:([^/]*)@)?([-.\w]+|\[[\w:.%]+\])(?::(\d{1,5}))?/?"
_FORM: Final = (  # without the text that was given, which may hold a password
    "expected NATS servers as nats://[USER:PASSWORD@]HOST[:PORT] or tls://..., between commas."
    " In a password, write a comma as %2C, a slash as %2F and % as %25"
)


@attrs.frozen
class Nats:
    """For `listen(relay=True, nats=...)`. All listeners with the same `room` there are one room.

    `servers` has URLs between commas, each perhaps with `USER:PASSWORD@` or `TOKEN@`, and
    `credentials` is a .creds file. `tls://` or any of `ca`, `cert` and `key` insists on TLS.
    `replicas` is for a room that is made now. Bad arguments raise ValueError.
    """

    servers: str = attrs.field(repr=False)
    room: str = attrs.field(default="default", kw_only=True)
    replicas: int | None = attrs.field(default=None, kw_only=True)
    credentials: Path | None = attrs.field(default=None, kw_only=True)
    ca: Path | None = attrs.field(default=None, kw_only=True)
    cert: Path | None = attrs.field(default=None, kw_only=True)
    key: Path | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        self._parse()
        if not (isinstance(self.room, str) and re.fullmatch(r"[-\w]{1,64}", self.room, re.ASCII)):
            raise ValueError(
                f"a room's name is up to 64 ASCII letters, digits, - and _, not {self.room!r}"
            )
        if self.replicas is not None:
            check_count(replicas=self.replicas)
            if self.replicas > _MAX_REPLICAS:
                raise ValueError(f"JetStream keeps at most {_MAX_REPLICAS} replicas")
        if self.key is not None and self.cert is None:
            raise ValueError("a key for NATS needs its certificate")

    def _parse(self) -> list[tuple[str, str | None, Address]]:
        if not isinstance(self.servers, str):
            raise ValueError("the NATS servers must be one text, with commas between them")
        servers = []
        for text in self.servers.strip(", ").split(","):
            found = re.fullmatch(_URL, text.strip(), re.I)
            # Without a scheme, it might be the rest of a password that has a comma.
            if (
                found is None
                or int(found[4] or 0) > 0xFFFF
                or ("@" in self.servers and not found[1])
            ):
                raise ValueError(_FORM)
            at = Address.parse(f"{found[3]}:{found[4] or _PORT}")
            servers.append(((found[1] or "nats").lower(), found[2], at))
        return servers

    def _dials(self) -> list[tuple[str, dict[str, Any]]]:
        """See open_jetstream. Credentials that only one URL has are for all. Raises NatsError."""
        servers, shared = self._parse(), dict[str, Any]()
        if self.ca or self.cert or any(scheme == "tls" for scheme, _, _ in servers):
            shared["tls"] = self._context()
        if self.credentials is not None:
            shared["user_credentials"] = _read_credentials(self.credentials)
        logins = [login for _, login, _ in servers if login]
        return [
            (
                str(at),
                {
                    "servers": f"{scheme}://{at}",
                    **shared,
                    **_login(login or next(iter(logins), "")),
                },
            )
            for scheme, login, at in servers
        ]

    def _context(self) -> ssl.SSLContext:
        path = self.ca
        try:
            context = ssl.create_default_context(cafile=path and os.fspath(path))
            # From Python 3.13 it would refuse many a private CA that NATS' own clients take.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if (path := self.cert) is not None:
                context.load_cert_chain(path, self.key, password="")
        except OSError as error:
            why = (
                "it, or its key, is not usable PEM"
                if isinstance(error, ssl.SSLError)
                else error.strerror
            )
            raise NatsError(f"cannot use {path} for NATS: {why}") from None
        return context


def _login(text: str) -> dict[str, str]:
    user, colon, password = map(unquote, text.partition(":"))
    return {"user": user, "password": password} if colon else {"token": user} if user else {}


def _read_credentials(path: Path) -> UserString:
    """In the one layout that nats-py reads, which takes a CR for part of the key."""
    import nkeys

    try:
        with open(path, encoding="ascii", errors="replace") as file:
            text = file.read(1 << 20)
        jwt, seed = re.findall(r"BEGIN (?:NATS USER JWT|USER NKEY SEED)-+\s+([-.\w]+)", text, re.A)
        nkeys.from_seed(bytearray(seed.encode()))
    except OSError as error:
        raise NatsError(f"cannot use {path} for NATS: {error.strerror}") from None
    except (ValueError, IndexError, nkeys.NkeysError):
        raise NatsError(f"cannot use {path} for NATS: it is not a .creds file") from None
    return UserString(f"BEGIN NATS USER JWT\n{jwt}\nBEGIN USER NKEY SEED\n{seed}\n")
