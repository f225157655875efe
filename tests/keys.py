"""A small PKI for tests."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
PAST, FUTURE = datetime.datetime(2000, 1, 1), datetime.datetime(2200, 1, 1)


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def named(common_name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def bundle(path, *parts):
    """One file out of files and bytes."""
    path.write_bytes(b"".join(p if isinstance(p, bytes) else p.read_bytes() for p in parts))
    path.chmod(0o600)
    return path


class Authority:
    """A root, or with `parent` an intermediate, whose peers present it and trust the root."""

    def __init__(self, folder, title="test CA", parent=None):
        self._folder = folder
        self._title = title
        self._key = new_key()
        pem = (parent or self)._sign(title, self._key, [x509.BasicConstraints(True, None)])
        self.path = bundle(folder / f"{title}.pem", pem)
        self._chain = pem + parent._chain if parent else b""
        self._root = parent._root if parent else self.path

    def _sign(self, name, key, extensions):
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(
            named(self._title), named(name), key.public_key(), serial, PAST, FUTURE
        )
        for extension in extensions:
            builder = builder.add_extension(extension, False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)

    def issue(self, name, stem=None, *, dns=None, common_name="some subject", key=None):
        """The arguments of Tls for a peer. Unless `dns` lists others, `name` is its DNS name."""
        key = key or new_key()
        cert_path, key_path = (self._folder / f"{stem or name}.{end}" for end in ("crt", "key"))
        names = [x509.DNSName(each) for each in ([name] if dns is None else dns)]
        extensions = [x509.SubjectAlternativeName(names)] if names else []
        bundle(cert_path, self._sign(common_name, key, extensions), self._chain)
        form = serialization.PrivateFormat.PKCS8
        bundle(key_path, key.private_bytes(PEM, form, serialization.NoEncryption()))
        return {"cert": cert_path, "key": key_path, "ca": self._root}

    def crl(self, *revoked, until=FUTURE, extensions=()):
        """A CRL, as PEM, that lists the first certificate in each of these files."""
        builder = x509.CertificateRevocationListBuilder(named(self._title), PAST, until)
        for path in revoked:
            serial = x509.load_pem_x509_certificate(path.read_bytes()).serial_number
            entry = x509.RevokedCertificateBuilder(serial, PAST).build()
            builder = builder.add_revoked_certificate(entry)
        for extension in extensions:
            builder = builder.add_extension(extension, True)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)
