"""Who is let in, beyond what OpenSSL checks. It is asked at handshakes and after reloads."""

import re
import unicodedata
from typing import TYPE_CHECKING, Final

from .certificates import share_a_key
from .keyfiles import KeyFileError, fingerprint, read_file
from .names import is_listed
from .signatures import equally_valid

if TYPE_CHECKING:
    from .revocation import Revocations

_FINGERPRINT: Final = re.compile(r"(?:sha256(?::| fingerprint=))?((?:[0-9a-f]{2}:?){32})")
_MEANT_AS_FINGERPRINT: Final = re.compile(r"sha256:|fingerprint: |\w+ fingerprint=", re.IGNORECASE)
_FORMS: Final = ("NFC", "NFD")


class RevokedList:
    """Names and fingerprints, one a line."""

    def __init__(self, path: str) -> None:
        self._path = path
        text = read_file(path).decode("utf-8-sig", errors="surrogateescape")
        if "\0" in text:
            raise KeyFileError(f"{path} is not UTF-8 text, and so would revoke nobody")
        names: set[str] = set()
        self._fingerprints: set[str] = set()
        self.entries: list[str] = []
        for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
            bare = re.split(r"\s#", line.strip(" \t\ufeff"))[0].strip()
            entry = bare.removeprefix("name: ")
            # A name may hold a #, so a line counts both with its comment and without.
            names |= {line, line.strip(), bare, entry}
            if found := _FINGERPRINT.fullmatch(bare.lower().removeprefix("fingerprint: ")):
                self._fingerprints.add(entry := "sha256:" + found[1].replace(":", ""))
            elif _MEANT_AS_FINGERPRINT.match(bare):
                raise KeyFileError(f"line {number} of {path} is not a whole SHA-256 fingerprint")
            if entry and not entry.startswith("#"):
                self.entries.append(entry)
        names |= {unicodedata.normalize(form, name) for name in names for form in _FORMS}
        self._names, self._folded = frozenset(names), frozenset(map(str.lower, names))

    def chain_problem(self, chain: list[bytes]) -> str | None:
        forms = (form for certificate in chain for form in equally_valid(certificate))
        if not self._fingerprints or self._fingerprints.isdisjoint(map(fingerprint, forms)):
            return None
        return f"its key is revoked in the file {self._path}"

    def name_problem(self, name: str, certified: frozenset[str]) -> str | None:
        if is_listed(name, self._names, self._folded, like=certified):
            return f"the name {name} is revoked in the file {self._path}"
        return None


class Trust:
    """The files as they were at one time."""

    def __init__(
        self, anchors: list[bytes], crls: "Revocations | None", revoked: RevokedList | None
    ) -> None:
        self._anchors = frozenset(anchors)
        self._crls = crls
        self._revoked = revoked
        self.revoked = tuple(revoked.entries if revoked else ())

    def problem(
        self, chain: list[bytes], names: frozenset[str], *, is_verified: bool
    ) -> str | None:
        """`is_verified` is whether OpenSSL has checked the chain against these very files."""
        is_anchored = is_verified or not self._anchors.isdisjoint(chain)
        if not (is_anchored or share_a_key(chain[-1:], self._anchors)):
            return "its key, or whoever signed that, is no longer trusted"
        if self._crls is not None and (problem := self._crls.find_problem(chain)):
            return f"its TLS certificate is not trusted: {problem}"
        if self._revoked is None:
            return None
        by_name = filter(None, (self.name_problem(each, names) for each in sorted(names)))
        return self._revoked.chain_problem(chain) or next(by_name, None)

    def name_problem(self, name: str, certified: frozenset[str]) -> str | None:
        return self._revoked.name_problem(name, certified) if self._revoked else None
