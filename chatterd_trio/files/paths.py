"""From a template and a peer's name to a path. Whatever the name, it becomes one file name."""

import hashlib
import os
import string
from typing import Final

_FIELDS: Final = ("peer", "source")
_MESSAGES: Final = b"stdin"
_PLAIN: Final = frozenset(string.ascii_letters + string.digits + "_.-@+=,")
# A file name has 255 bytes, and the template may want some of them.
_LONGEST: Final = 200
_DIGEST_BYTES: Final = 16


def file_name(text: str) -> bytes:
    """Different texts give different names, and none is hidden, a path or taken for an option."""
    parts = [_spelled(char, is_first=not index) for index, char in enumerate(text)]
    if len(name := b"".join(parts)) <= _LONGEST:
        return name or b"%"
    # No short name has two percent signs in a row.
    suffix = b"%%" + hashlib.blake2b(name, digest_size=_DIGEST_BYTES).hexdigest().encode()
    return name[: _LONGEST - len(suffix)].decode(errors="ignore").encode() + suffix


def _spelled(char: str, *, is_first: bool) -> bytes:
    is_safe = char in _PLAIN if char.isascii() else char.isprintable()
    if is_safe and not (is_first and char in ".-"):
        return char.encode()
    return b"".join(b"%%%02X" % byte for byte in char.encode(errors="surrogateescape"))


class PathTemplate:
    """Raises ValueError for a template that cannot work."""

    def __init__(self, template: str | os.PathLike[str]) -> None:
        text = os.fspath(template)
        try:
            parts = list(string.Formatter().parse(text))
        except ValueError:
            raise ValueError(f"{text!r} has a lone brace; write {{{{ or }}}} for one") from None
        for _, field, form, conversion in parts:
            if field is not None and (field not in _FIELDS or form or conversion):
                raise ValueError(f"{text!r} may hold {{peer}} and {{source}}, and no other field")
        if not os.path.basename(text) or "\0" in text:
            raise ValueError(f"{text!r} is not the path of a file")
        self._parts = [(os.fsencode(literal), field) for literal, field, _, _ in parts]
        self._folder = os.getcwdb() if not os.path.isabs(text) else b""

    def path(self, peer: str, source: str | None) -> bytes:
        """Messages have no source."""
        names = {"peer": file_name(peer), "source": _MESSAGES, None: b""}
        if source is not None:  # a file of that very name must not get their file
            names["source"] = b"%73tdin" if source == _MESSAGES.decode() else file_name(source)
        parts = (literal + names[field] for literal, field in self._parts)
        return os.path.join(self._folder, b"".join(parts))
