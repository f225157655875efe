"""Obeying the CRLs in a CA file. Imported only if there are any.

OpenSSL's own check wants a CRL from every CA, or else overlooks a revoked intermediate, and Python
gives no way to relax it. So each chain that OpenSSL has verified is looked up here. A CRL's
signature is not checked, since it comes from the file that says whom to trust.
"""

import re
from collections import defaultdict
from datetime import UTC, datetime
from typing import Final

from cryptography import x509

from .certificates import unreadable
from .keyfiles import KeyFileError

_CRL: Final = re.compile(rb"-----BEGIN X509 CRL-----.*?-----END X509 CRL-----", re.DOTALL)
_NEVER: Final = datetime.max.replace(tzinfo=UTC)


class Revocations:
    """What the CA file at `path` revokes. `authorities` are its certificates, as DER."""

    def __init__(self, path: str, pem: bytes, authorities: list[bytes]) -> None:
        self._path = path
        self._serials: dict[str, set[int]] = defaultdict(set)
        self._expiries: dict[str, datetime] = {}
        self._authorities: dict[str, list[x509.Certificate]] = defaultdict(list)
        try:
            for block in _CRL.findall(pem):
                self._add(x509.load_pem_x509_crl(block))
            for authority in map(x509.load_der_x509_certificate, authorities):
                self._authorities[_folded(authority.subject)].append(authority)
        except unreadable() as error:
            raise KeyFileError(f"cannot use the CRLs in {path}: {error}") from None

    def _add(self, crl: x509.CertificateRevocationList) -> None:
        for extension in crl.extensions:
            scope = extension.value
            if isinstance(scope, x509.IssuingDistributionPoint) and scope.indirect_crl:
                raise ValueError("one is indirect; each CA must issue its own")
        issuer, expiry = _folded(crl.issuer), crl.next_update_utc or _NEVER
        self._serials[issuer].update(entry.serial_number for entry in crl)
        self._expiries[issuer] = max(expiry, self._expiries.get(issuer, expiry))

    def find_problem(self, verified: list[bytes]) -> str | None:
        try:
            chain = self._up_to_the_root([*map(x509.load_der_x509_certificate, verified)])
            for each in chain:
                if each.serial_number in self._serials.get(_folded(each.issuer), ()):
                    who = "it" if each is chain[0] else f"its CA {each.subject.rfc4514_string()}"
                    return f"{who} is revoked by a CRL in {self._path}"
            for each in chain:
                expiry = self._expiries.get(_folded(each.issuer), _NEVER)
                if expiry < datetime.now(UTC):
                    return (
                        f"the CRL of {each.issuer.rfc4514_string()} in {self._path} expired at"
                        f" {expiry:%Y-%m-%d %H:%M} UTC; put a new one there, and reload"
                    )
        except unreadable() as error:
            return f"it cannot be checked against the CRLs in {self._path}: {error}"
        return None

    def _up_to_the_root(self, chain: list[x509.Certificate]) -> list[x509.Certificate]:
        """OpenSSL may stop at the first certificate that the file holds, though more are above."""
        unvisited = [chain[-1]]
        while unvisited:
            for parent in self._authorities.get(_folded(unvisited.pop().issuer), ()):
                if parent not in chain:
                    chain.append(parent)
                    unvisited.append(parent)
        return chain


def _folded(name: x509.Name) -> str:
    """X.509 compares names without regard to case or runs of spaces."""
    return " ".join(name.rfc4514_string().casefold().split())
