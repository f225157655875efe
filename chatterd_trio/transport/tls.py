"""Mutual TLS 1.3, from a shared key, a device's key or an existing PKI."""

import contextlib
import os
import ssl
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple, NoReturn, Self

import trio

from .certificates import own_names, peer_names, verified_chain
from .keyfiles import KeyFileError, KeyKind, Path, certificates_in, kind_of, read_file
from .names import mismatch, name_problem
from .tls_stream import TlsStream
from .trust import RevokedList, Trust

_STRONG_KEY: Final = "use RSA of 2048 bits or more, P-256 or Ed25519"
_WEAKNESSES: Final = {
    "EE_KEY_TOO_SMALL": "the key of {} is too weak: " + _STRONG_KEY,
    "CA_KEY_TOO_SMALL": "the key of a CA in {} is too weak: " + _STRONG_KEY,
    "CA_MD_TOO_WEAK": "a signature in {} is too weak: have it signed with SHA-256 or better",
}


class HandshakeError(Exception):
    """The peer was not authenticated. The text names the likely cause."""


class _Files(NamedTuple):
    """As they were read at one time. They are replaced as one, for handshakes in other threads."""

    client: ssl.SSLContext
    server: ssl.SSLContext
    own: bytes
    kind: KeyKind | None  # None in a PKI
    trust: Trust


class Credentials:
    """What a peer has proved. It is judged by the files as they are now."""

    __slots__ = ("_chain", "_judged_by", "_names", "_problem", "_tls")

    def __init__(
        self, tls: "Tls", verified_by: Trust, chain: list[bytes], names: frozenset[str] | None
    ) -> None:
        self._tls = tls
        self._chain = chain
        self._names = names  # None is any
        self._judged_by = verified_by
        self._problem = verified_by.problem(chain, names or frozenset(), is_verified=True)

    def problem(self, name: str | None) -> str | None:
        """Why it is not let in, or not under that name."""
        trust, names = self._tls._files.trust, self._names or frozenset()
        if trust is not self._judged_by:
            self._judged_by = trust
            self._problem = trust.problem(self._chain, names, is_verified=False)
        if self._problem or name is None:
            return self._problem
        return name_problem(name, self._names) or trust.name_problem(name, names)


class Tls:
    """What we present and whom we trust. The files are read at once; raises KeyFileError.

    `revoked` is a file of names and fingerprints, one a line, that are not let in.
    """

    def __init__(self, *, cert: Path, key: Path, ca: Path, revoked: Path | None = None) -> None:
        """For a PKI: trust what `ca` signed, and check each peer's name against its certificate."""
        self._open(cert, key, ca, revoked, is_pki=True)

    @classmethod
    def from_key(cls, path: Path, *, revoked: Path | None = None) -> Self:
        """For a file from `generate_key`.

        With a shared key, trust whoever holds the same file, under any name. With a device's,
        trust the devices of its authority, each under its own name.
        """
        tls = cls.__new__(cls)
        tls._open(path, path, path, revoked, is_pki=False)
        return tls

    def _open(self, cert: Path, key: Path, ca: Path, revoked: Path | None, *, is_pki: bool) -> None:
        self._cert, self._key, self._ca = os.fspath(cert), os.fspath(key), os.fspath(ca)
        self._revoked = None if revoked is None else os.fspath(revoked)
        self._is_pki = is_pki
        self._watchers: list[Callable[[], None]] = []
        self._files = self._read(needs_names=revoked is not None)

    @property
    def checks_names(self) -> bool:
        """Whether a peer's name is proved. With a shared key it is not."""
        return self._files.kind is not KeyKind.SHARED

    @property
    def revoked(self) -> tuple[str, ...]:
        """The names and fingerprints in that file, as they were understood."""
        return self._files.trust.revoked

    def reload(self) -> None:
        """Read the files again, and end the links and streams of whoever is no longer let in.

        Any thread may call it. On an error the old files stay in use.
        """
        self._files = self._read(needs_names=self.checks_names)
        for watcher in self._watchers.copy():
            watcher()

    def _read(self, *, needs_names: bool) -> _Files:
        presented, trusted = read_file(self._cert), read_file(self._ca)
        read_file(self._key, is_secret=True)
        client, server = self._load(ssl.PROTOCOL_TLS_CLIENT), self._load(ssl.PROTOCOL_TLS_SERVER)
        own, anchors = certificates_in(presented, self._cert), certificates_in(trusted, self._ca)
        kind = None if self._is_pki else self._checked_kind(own, needs_names)
        crls = None
        if client.cert_store_stats()["crl"]:
            from .revocation import Revocations

            crls = Revocations(self._ca, trusted, client.get_ca_certs(binary_form=True))
        trust = Trust(anchors, crls, None if self._revoked is None else RevokedList(self._revoked))
        return _Files(client, server, own[0], kind, trust)

    def _checked_kind(self, own: list[bytes], needs_names: bool) -> KeyKind:
        path, kind = self._cert, kind_of(own)
        if kind is KeyKind.AUTHORITY:
            raise KeyFileError(
                f"{path} is an authority, which belongs on no running host: make a key with"
                f" `chatterd-trio keygen FILE --name NAME --signed-by {path}`"
            )
        if kind is KeyKind.DEVICE and len(own) < 2:
            raise KeyFileError(f"{path} lacks its last part, the authority's certificate")
        if kind is KeyKind.SHARED and needs_names:
            raise KeyFileError(
                f"{path} is a shared key, whose holders can take any name, so none can be told"
                " apart or revoked: give each device a key of its own"
            )
        return kind

    @contextlib.contextmanager
    def _watched(self, on_reload: Callable[[], None]) -> Iterator[None]:
        self._watchers.append(on_reload)
        try:
            yield
        finally:
            self._watchers.remove(on_reload)

    def check_own_name(self, name: str) -> None:
        """Raise KeyFileError if peers will refuse `name` because our certificate lacks it."""
        names = own_names(self._files.own) if self.checks_names else None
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

    async def _secure(
        self, transport: trio.abc.Stream, *, expect: str | None
    ) -> tuple[trio.abc.Stream, Credentials]:
        """Shake hands: as the client of the peer named `expect`, or with None as the server.

        The caller sets the deadline and closes `transport`.
        """
        files, server = self._files, expect is None
        stream = TlsStream(transport, files.server if server else files.client, server=server)
        try:
            await stream.do_handshake()
        except trio.BrokenResourceError as error:
            raise HandshakeError(self._diagnose(error.__cause__)) from None
        is_shared = files.kind is KeyKind.SHARED
        names = None if is_shared else peer_names(stream.tls.getpeercert() or {})
        credentials = Credentials(self, files.trust, verified_chain(stream.tls), names)
        if problem := credentials.problem(expect):
            raise HandshakeError(problem)
        return stream, credentials

    def _diagnose(self, error: BaseException | None) -> str:
        reason = getattr(error, "reason", None)
        if isinstance(error, ssl.SSLCertVerificationError):
            if self._files.kind is KeyKind.SHARED:
                return "it has a different TLS key: both ends need the same key file"
            if self._files.kind is KeyKind.DEVICE:
                return "its TLS key is not from our authority"
            return f"its TLS certificate is not trusted: {error.verify_message}"
        if reason in ("WRONG_VERSION_NUMBER", "HTTP_REQUEST", "RECORD_LAYER_FAILURE"):
            return "it speaks plaintext and we speak TLS: both ends need the same key"
        if reason in (None, "UNEXPECTED_EOF_WHILE_READING"):
            cause = (
                "does not accept our certificate" if self.checks_names else "has a different key"
            )
            return f"it hung up during the TLS handshake: it probably {cause}"
        return f"the TLS handshake failed: {reason.replace('_', ' ').lower()}"
