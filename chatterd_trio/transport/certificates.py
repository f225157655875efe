"""What a certificate says: a peer's as `ssl` reports it, and our own as its file holds it."""

import os
import ssl
import sys
from typing import Any, NamedTuple

from .keyfiles import KeyFileError, KeyKind, Path, certificates_in, fingerprint, kind_of, read_file
from .names import certified_names


class KeyInfo(NamedTuple):
    """A key file. Only a device's has a name, and the fingerprint of its authority."""

    kind: KeyKind
    name: str | None
    fingerprint: str
    authority: str | None


def describe_key(path: Path) -> KeyInfo:
    """What a file from `generate_key` is. Raises KeyFileError."""
    certificates = certificates_in(read_file(where := os.fspath(path)), where)
    if (names := own_names(certificates[0])) is None:
        raise KeyFileError(f"a certificate in {where} is damaged")
    if (kind := kind_of(certificates)) is not KeyKind.DEVICE:
        return KeyInfo(kind, None, fingerprint(certificates[0]), None)
    return KeyInfo(kind, min(names), fingerprint(certificates[0]), fingerprint(certificates[-1]))


def peer_names(certificate: dict[str, Any]) -> frozenset[str]:
    subject = [field for part in certificate.get("subject", ()) for field in part]
    alternatives = certificate.get("subjectAltName", ())
    return certified_names(
        uris=(value for kind, value in alternatives if kind == "URI"),
        dns_names=(value for kind, value in alternatives if kind == "DNS"),
        common_names=(value for kind, value in subject if kind == "commonName"),
    )


def unreadable() -> tuple[type[Exception], ...]:
    """What cryptography raises for a certificate or a CRL that it will not read."""
    from cryptography import x509

    return ValueError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType


def own_names(der: bytes) -> frozenset[str] | None:
    """None if only OpenSSL, which is more lenient, reads it."""
    from cryptography import x509

    try:
        certificate = x509.load_der_x509_certificate(der)
        common_names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        extensions = [extension.value for extension in certificate.extensions]
    except unreadable():
        return None
    lists = (each for each in extensions if isinstance(each, x509.SubjectAlternativeName))
    alternatives = [name for each in lists for name in each]
    return certified_names(
        uris=(it.value for it in alternatives if isinstance(it, x509.UniformResourceIdentifier)),
        dns_names=(it.value for it in alternatives if isinstance(it, x509.DNSName)),
        common_names=(str(attribute.value) for attribute in common_names),
    )


def verified_chain(connection: ssl.SSLObject) -> list[bytes]:
    """The peer's certificate and then its CAs, as DER."""
    if sys.version_info >= (3, 13):
        return connection.get_verified_chain()
    else:  # the same call, not yet public
        chain = connection._sslobj.get_verified_chain()  # type: ignore[attr-defined]
        return [ssl.PEM_cert_to_DER_cert(each.public_bytes()) for each in chain]


def share_a_key(some: list[bytes], others: frozenset[bytes]) -> bool:
    """As a CA's certificate and its renewal do. If one is unreadable, a redial will tell."""
    from cryptography import exceptions, x509

    try:
        keys = [x509.load_der_x509_certificate(each).public_key() for each in others]
        return any(x509.load_der_x509_certificate(each).public_key() in keys for each in some)
    except (ValueError, x509.InvalidVersion, exceptions.UnsupportedAlgorithm):
        return False
