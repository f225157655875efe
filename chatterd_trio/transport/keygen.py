"""Making the key file that both ends share."""

import os

from .keyfiles import Path


def generate_key(path: Path) -> None:
    """Write a new key and its self-signed certificate, for its owner only. Never overwrites."""
    import datetime

    from cryptography import x509
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "chatterd-trio shared key")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        # All the time that X.509 can express: a device without a battery wakes in 1970.
        not_valid_before=datetime.datetime(1950, 1, 1),
        not_valid_after=datetime.datetime(9999, 12, 31, 23, 59, 59),
    ).sign(key, None)
    pem = serialization.Encoding.PEM
    text = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    with open(path, "xb", buffering=0, opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
        try:
            file.write(text + certificate.public_bytes(pem))
            os.fsync(file.fileno())
        except OSError:
            os.unlink(path)
            raise
