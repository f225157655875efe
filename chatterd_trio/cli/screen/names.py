"""Names on the screen: showing them, telling namesakes apart, and noticing our own."""

import re
from typing import Final

from ... import Batch
from ..text.escape import printable

# Chinese, Japanese, Korean and Thai set no space after a name, so their letters may touch it.
_WORD_CHARACTER: Final = r"[^\W\u0e00-\u0e7f\u3040-\ud7ff]"
_SHORTEST_CASELESS: Final = 3  # or A would be named by every "a"
_TAG_BYTES: Final = 2


def shown_name(name: str) -> str:
    return printable(name).replace("\t", " ")


def counted(name: str, count: int) -> str:
    return shown_name(name) + f" ({count})" * (count > 1)


def tagged_sender(batch: Batch) -> str:
    """A room passes on only a speaker's name, but each speaker has an origin of its own."""
    return f"{batch.sender}#{batch.origin.id[:_TAG_BYTES].hex()}"


class Mentions:
    def __init__(self, name: str) -> None:
        flags = re.IGNORECASE if len(name) >= _SHORTEST_CASELESS else re.NOFLAG
        self._pattern = re.compile(
            f"(?<!{_WORD_CHARACTER}){re.escape(name)}(?!{_WORD_CHARACTER})", flags
        )

    def any_in(self, data: bytes) -> bool:
        return self._pattern.search(data.decode(errors="surrogateescape")) is not None
