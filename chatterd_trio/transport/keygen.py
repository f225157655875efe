"""Making the files for `--key`: a shared key, a fleet's authority, or one device's key.

Each is PEM: an Ed25519 key, its certificate, and for a device then the authority's certificate.
"""

import os
from typing import TYPE_CHECKING
from urllib.parse import quote

from ..wire.frames import check_name, to_bytes
from .keyfiles import KeyFileError, KeyKind, Path, certificates_in, kind_of, read_file
from .names import NAME_URI

if TYPE_CHECKING:
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_LONGEST_COMMON_NAME = 64


def generate_key(
    path: Path, *, authority: bool = False, name: str | None = None, signed_by: Path | None = None
) -> None:
    """Write a new key file, for its owner only. It never overwrites.

    By default it is one that all peers share. An `authority` only signs. A key with a `name` is
    `signed_by` the file of one, and lets its holder be that name alone. Raises OSError,
    KeyFileError for the authority's file, or ValueError.
    """
    if (name is None) != (signed_by is None) or (authority and name is not None):
        raise ValueError("a device's key needs both its name and the authority that signs it")
    import datetime

    from cryptography import x509
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    signer, chain = (key, []) if signed_by is None else _load_authority(os.fspath(signed_by))
    subject, extensions = _contents(authority, name)
    builder = x509.CertificateBuilder(
        issuer_name=chain[0].subject if chain else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        # All the time that X.509 can express: a device without a battery wakes in 1970.
        not_valid_before=datetime.datetime(1950, 1, 1),
        not_valid_after=datetime.datetime(9999, 12, 31, 23, 59, 59),
    )
    for extension in extensions:
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    pem = serialization.Encoding.PEM
    text = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    certificates = (each.public_bytes(pem) for each in (builder.sign(signer, None), *chain))
    _write_new(path, b"".join([text, *certificates]))


def _contents(authority: bool, name: str | None) -> tuple["x509.Name", list["x509.ExtensionType"]]:
    from cryptography import x509

    def field(
        text: str, oid: x509.ObjectIdentifier = x509.NameOID.COMMON_NAME
    ) -> x509.NameAttribute[str]:
        return x509.NameAttribute(oid, text)

    if authority:  # each has a subject of its own, so that another's device is plainly a stranger
        kind = field(KeyKind.AUTHORITY.mark, x509.NameOID.ORGANIZATION_NAME)
        return x509.Name([kind, field(os.urandom(8).hex())]), [x509.BasicConstraints(True, 0)]
    if name is None:
        return x509.Name([field(KeyKind.SHARED.mark)]), []
    encoded = to_bytes(check_name(name))
    subject = [field(KeyKind.DEVICE.mark, x509.NameOID.ORGANIZATION_NAME)]
    if len(encoded) <= _LONGEST_COMMON_NAME and name.isprintable():  # for other tools to show
        subject.append(field(name))
    uri = x509.UniformResourceIdentifier(NAME_URI + quote(encoded, safe=""))
    return x509.Name(subject), [
        x509.BasicConstraints(False, None),
        x509.SubjectAlternativeName([uri]),
    ]


def _load_authority(path: str) -> tuple["Ed25519PrivateKey", list["x509.Certificate"]]:
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    pem = read_file(path, is_secret=True)
    if (kind := kind_of(certificates := certificates_in(pem, path))) is not KeyKind.AUTHORITY:
        raise KeyFileError(f"{path} is a {kind} key and signs nothing: use one from --authority")
    try:
        key = serialization.load_pem_private_key(pem, None)
        certificate = x509.load_der_x509_certificate(certificates[0])
    except (ValueError, TypeError):
        raise KeyFileError(f"the authority {path} is damaged, or lacks its key") from None
    if not isinstance(key, Ed25519PrivateKey) or key.public_key() != certificate.public_key():
        raise KeyFileError(f"the key in {path} is not that of its certificate")
    return key, [certificate]


def _write_new(path: Path, data: bytes) -> None:
    with open(path, "xb", buffering=0, opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
        try:
            file.write(data)
            os.fsync(file.fileno())
        except OSError:
            os.unlink(path)
            raise
