"""Wherever an ECDSA signature (r, s) is valid, so is (r, n - s), and anyone can work that out.

So a certificate that was signed that way has two fingerprints, and to revoke one must bar both.
"""

import contextlib
from collections.abc import Iterator
from typing import Final

_ECDSA: Final = bytes.fromhex("2a8648ce3d04")  # how the identifiers of its algorithms begin
_SEQUENCE: Final = 0x30
_BIT_STRING: Final = 0x03


def equally_valid(der: bytes) -> Iterator[bytes]:
    """The certificate, and its twin under each curve that its signer may have."""
    yield der
    if _ECDSA not in der:
        return
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric import ec, utils

    with contextlib.suppress(ValueError, x509.InvalidVersion):
        certificate = x509.load_der_x509_certificate(der)
        r, s = utils.decode_dss_signature(certificate.signature)
        signed = der[der.index(certificate.tbs_certificate_bytes) :]
        head = signed.removesuffix(_element(_BIT_STRING, b"\0" + certificate.signature))
        for curve in (ec.SECP256R1(), ec.SECP384R1(), ec.SECP521R1()):
            if s < curve.group_order:
                signature = utils.encode_dss_signature(r, curve.group_order - s)
                yield _element(_SEQUENCE, head + _element(_BIT_STRING, b"\0" + signature))


def _element(tag: int, content: bytes) -> bytes:
    length = len(content).to_bytes((len(content).bit_length() + 7) // 8)
    return bytes([tag, *[0x80 | len(length)] * (len(content) > 0x7F)]) + length + content
