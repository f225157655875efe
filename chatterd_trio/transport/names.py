"""Which names a certificate lets its holder use: RFC 9525, with the common name as a fallback."""

import re
from collections.abc import Iterable
from typing import Final
from urllib.parse import unquote

NAME_URI: Final = "urn:chatterd:name:"  # unlike a common name, it has room for any of ours
_LABEL: Final = re.compile(r"[a-z0-9_-]+")


class _DnsName(str):
    """Unlike a common name, which is free text, it ignores case and may be a wildcard."""

    def covers(self, name: str) -> bool:
        # Beyond ASCII, lower() would turn the Kelvin sign into a k.
        if not (self.isascii() and name.isascii()) or "*" in name:
            return False
        pattern, name = self.lower(), name.lower()
        label, _, parent = name.partition(".")
        is_one_label_deeper = bool(parent and _LABEL.fullmatch(label))
        return pattern == name or (is_one_label_deeper and pattern == f"*.{parent}")


def certified_names(
    *, uris: Iterable[str], dns_names: Iterable[str], common_names: Iterable[str]
) -> frozenset[str]:
    """What `name_problem` takes. Each kind counts only where there is none of those before."""
    ours = (each.removeprefix(NAME_URI) for each in uris if each.startswith(NAME_URI))
    exact = frozenset(unquote(each, errors="surrogateescape") for each in ours)
    return exact or frozenset(map(_DnsName, dns_names)) or frozenset(common_names)


def is_listed(
    name: str, exact: frozenset[str], folded: frozenset[str], *, like: frozenset[str]
) -> bool:
    """In any case, if the certified names that it is `like` ignore case."""
    ignores_case = any(isinstance(each, _DnsName) for each in like)
    return name in exact or (ignores_case and name.lower() in folded)


def mismatch(name: str, certified: frozenset[str]) -> str | None:
    """Unless `name` is covered, the end of a sentence about the certificate."""
    if any(each.covers(name) if isinstance(each, _DnsName) else each == name for each in certified):
        return None
    return f"is for {', '.join(sorted(certified)) or 'nobody'}, not for the name {name}"


def name_problem(name: str, certified: frozenset[str] | None) -> str | None:
    """Why a peer may not use `name`, if so. With `certified` None it may use any."""
    problem = None if certified is None else mismatch(name, certified)
    return problem and f"its TLS certificate {problem}"
