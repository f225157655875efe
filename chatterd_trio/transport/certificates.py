"""The names in a certificate: a peer's as `ssl` reports it, and our own as its file holds it."""

from typing import Any

from .names import certified_names


def peer_names(certificate: dict[str, Any]) -> frozenset[str]:
    subject = [field for part in certificate.get("subject", ()) for field in part]
    alternatives = certificate.get("subjectAltName", ())
    return certified_names(
        dns_names=(value for kind, value in alternatives if kind == "DNS"),
        common_names=(value for kind, value in subject if kind == "commonName"),
    )


def own_names(pem: bytes) -> frozenset[str] | None:
    """Those of the first certificate, or None if only OpenSSL, which is more lenient, reads it."""
    from cryptography import x509

    try:
        certificate = x509.load_pem_x509_certificate(pem)
        common_names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        extensions = [extension.value for extension in certificate.extensions]
    except (
        ValueError,
        x509.InvalidVersion,
        x509.DuplicateExtension,
        x509.UnsupportedGeneralNameType,
    ):
        return None
    return certified_names(
        dns_names=(
            name
            for extension in extensions
            if isinstance(extension, x509.SubjectAlternativeName)
            for name in extension.get_values_for_type(x509.DNSName)
        ),
        common_names=(str(attribute.value) for attribute in common_names),
    )
