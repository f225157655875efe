"""Keeping a peer's text from acting on a terminal, or from passing for a line of ours.

Escaped are the C0 controls but TAB, DEL, the C1 controls, the Unicode line separators and bidi
controls, and bytes that are not UTF-8. Each step is one pass in C over a whole batch of lines.
"""

import re
from typing import Final

_ALL_BUT_ASCII_CONTROLS: Final = b"\t\n" + bytes([*range(0x20, 0x7F), *range(0x80, 0x100)])
_SHORT_FORMS: Final = {0x0D: rb"\r"}

# One pattern for each lead byte, since `re` is fast only at finding a literal prefix.
_WIDE_CONTROLS: Final = {
    0xC2: rb"\xc2[\x80-\x9f]",
    0xD8: rb"\xd8\x9c",
    0xE2: rb"\xe2(?:\x80[\x8e\x8f\xa8-\xae]|\x81[\xa6-\xa9])",
}


def escape_lines(data: bytes) -> bytes:
    """Escape all but the LFs."""
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError:
            data = data.decode(errors="backslashreplace").encode()
        for lead, pattern in _WIDE_CONTROLS.items():
            if lead in data:
                data = re.sub(pattern, lambda match: rb"\u%04x" % ord(match[0].decode()), data)
    for control in set(data.translate(None, _ALL_BUT_ASCII_CONTROLS)):
        data = data.replace(bytes([control]), _SHORT_FORMS.get(control, rb"\x%02x" % control))
    return data


def escape(data: bytes) -> bytes:
    return escape_lines(data).replace(b"\n", rb"\n")


def printable(text: str) -> str:
    return escape(text.encode(errors="surrogateescape")).decode()
