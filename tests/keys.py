"""A small PKI for tests."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder, title="test CA"):
        self._folder = folder
        self._title = title
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.path = folder / f"{title}.pem"
        self.path.write_bytes(self._sign(title, self._key, x509.BasicConstraints(True, None)))

    def _sign(self, name, key, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={cn}") for cn in (self._title, name))
        validity = datetime.datetime(2000, 1, 1), datetime.datetime(2200, 1, 1)
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, *validity)
        return (
            builder.add_extension(extension, False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(PEM)
        )

    def issue(self, name, stem=None):
        """The arguments of Tls for a peer of that name."""
        key = ec.generate_private_key(ec.SECP256R1())
        cert_path, key_path = (self._folder / f"{stem or name}.{end}" for end in ("crt", "key"))
        names = x509.SubjectAlternativeName([x509.DNSName(name)])
        cert_path.write_bytes(self._sign("some subject", key, names))
        form = serialization.PrivateFormat.PKCS8
        key_path.write_bytes(key.private_bytes(PEM, form, serialization.NoEncryption()))
        key_path.chmod(0o600)
        return {"cert": cert_path, "key": key_path, "ca": self.path}
