"""What rotated files are called."""

import re
from os.path import basename, splitext
from typing import Final

_PACKED: Final = r"\.(?:gz|bz2|xz)"
_STAMP: Final = r"[-._]\d[-._\dT:Z]*"
_ANY: Final = re.compile(rf"{_PACKED}$|{_STAMP}(?<![.])|\.(?:old|bak)\b")
_SUFFIX: Final = re.compile(rf"{_STAMP}(?:{_PACKED})?|{_PACKED}")


def family(name: str) -> str:
    """The same for all the names that a file may come to have. Other files may share it."""
    return _ANY.sub("", basename(name))


def has_suffix(path: str, original: str) -> bool:
    """As in app.log.1 and app.log-20270104.gz, which are hardly ever files of their own."""
    name, start = basename(path), basename(original)
    return name.startswith(start) and bool(_SUFFIX.fullmatch(name, len(start)))


def has_infix(path: str, original: str) -> bool:
    """As in app.1.log, which may well be a file of its own."""
    stem, extension = map(re.escape, splitext(basename(original)))
    return bool(re.fullmatch(rf"{stem}{_STAMP}{extension}(?:{_PACKED})?", basename(path)))


def age_by_name(path: str) -> int:
    """For files of one time: app.log.2 is older than app.log.1, and a later date is newer."""
    number = int("".join(re.findall(r"\d", basename(path))[-18:]) or 0)
    return -number if number < 10**6 else number
