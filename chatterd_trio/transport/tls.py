"""Mutual TLS 1.3, from one shared key file or from an existing PKI."""

import os
import ssl
from typing import Final, NoReturn, Self

import trio

from .certificates import own_names, peer_names
from .keyfiles import KeyFileError, Path, read_file
from .names import mismatch, name_problem
from .tls_stream import TlsStream

_STRONG_KEY: Final = "use RSA of 2048 bits or more, P-256 or Ed25519"
_WEAKNESSES: Final = {
    "EE_KEY_TOO_SMALL": "the key of {} is too weak: " + _STRONG_KEY,
    "CA_KEY_TOO_SMALL": "the key of a CA in {} is too weak: " + _STRONG_KEY,
    "CA_MD_TOO_WEAK": "a signature in {} is too weak: have it signed with SHA-256 or better",
}


class HandshakeError(Exception):
    """The peer was not authenticated. The text names the likely cause."""


class Tls:
    """What we present and whom we trust. The files are read at once; raises KeyFileError."""

    def __init__(self, *, cert: Path, key: Path, ca: Path) -> None:
        """For a PKI: trust what `ca` signed, and check each peer's name against its certificate."""
        self._open(cert, key, ca, shared=False)

    @classmethod
    def from_key(cls, path: Path) -> Self:
        """For a file from `generate_key`: trust whoever holds the same file, under any name."""
        tls = cls.__new__(cls)
        tls._open(path, path, path, shared=True)
        return tls

    def _open(self, cert: Path, key: Path, ca: Path, *, shared: bool) -> None:
        self._cert, self._key, self._ca = os.fspath(cert), os.fspath(key), os.fspath(ca)
        self._shared = shared
        self.reload()

    def reload(self) -> None:
        """Read the files again, for connections to come. On an error the old ones stay in use."""
        presented = read_file(self._cert)
        trusted = read_file(self._ca)
        read_file(self._key, is_secret=True)
        client, server = self._load(ssl.PROTOCOL_TLS_CLIENT), self._load(ssl.PROTOCOL_TLS_SERVER)
        if client.cert_store_stats()["crl"]:
            from .revocation import Revocations

            revocations = Revocations(self._ca, trusted, client.get_ca_certs(binary_form=True))
            revocations.enforce(client)
            revocations.enforce(server)
        self._contexts, self._presented = (client, server), presented

    def check_own_name(self, name: str) -> None:
        """Raise KeyFileError if peers will refuse `name` because our certificate lacks it."""
        names = None if self._shared else own_names(self._presented)
        if names is not None and (problem := mismatch(name, names)):
            raise KeyFileError(f"the certificate {self._cert} {problem}")

    def _load(self, protocol: int) -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False  # peers are known by name, not by host
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if protocol == ssl.PROTOCOL_TLS_SERVER:
            context.num_tickets = 0
        try:
            context.load_cert_chain(self._cert, self._key, password=self._refuse_password)
        except OSError as error:
            reason = getattr(error, "reason", None)
            if reason in _WEAKNESSES:
                raise KeyFileError(_WEAKNESSES[reason].format(self._cert)) from None
            if reason == "KEY_VALUES_MISMATCH":
                raise KeyFileError(f"{self._key} is not the key of {self._cert}") from None
            files = " and ".join(dict.fromkeys((self._cert, self._key)))
            raise KeyFileError(f"found no PEM certificate with its key in {files}") from None
        try:
            context.load_verify_locations(self._ca)
        except OSError as error:
            if getattr(error, "reason", None) != "NO_CERTIFICATE_OR_CRL_FOUND":
                raise KeyFileError(f"a certificate or CRL in {self._ca} is damaged") from None
        if not context.cert_store_stats()["x509"]:
            raise KeyFileError(f"found no PEM certificate in {self._ca}")
        return context

    def _refuse_password(self) -> NoReturn:
        raise KeyFileError(f"the key {self._key} is encrypted, and a daemon cannot ask for that")

    async def secure(
        self, transport: trio.abc.Stream, *, expect: str | None
    ) -> tuple[trio.abc.Stream, frozenset[str] | None]:
        """Shake hands: as the client of the peer named `expect`, or with None as the server.

        Returns the stream, and the names that the peer may use (None for any). The caller sets the
        deadline and closes `transport`.
        """
        server = expect is None
        stream = TlsStream(transport, self._contexts[server], server=server)
        try:
            await stream.do_handshake()
        except trio.BrokenResourceError as error:
            raise HandshakeError(self._diagnose(error.__cause__)) from None
        names = None if self._shared else peer_names(stream.getpeercert())
        if expect is not None and (problem := name_problem(expect, names)):
            raise HandshakeError(problem)
        return stream, names

    def _diagnose(self, error: BaseException | None) -> str:
        reason = getattr(error, "reason", None)
        if isinstance(error, ssl.SSLCertVerificationError):
            if self._shared:
                return "it has a different TLS key: both ends need the same key file"
            return f"its TLS certificate is not trusted: {error.verify_message}"
        if reason in ("WRONG_VERSION_NUMBER", "HTTP_REQUEST", "RECORD_LAYER_FAILURE"):
            return "it speaks plaintext and we speak TLS: both ends need the same key"
        if reason in (None, "UNEXPECTED_EOF_WHILE_READING"):
            cause = "has a different key" if self._shared else "does not accept our certificate"
            return f"it hung up during the TLS handshake: it probably {cause}"
        return f"the TLS handshake failed: {reason.replace('_', ' ').lower()}"
