"""Keeping a peer's text from acting on a terminal, or from passing for a line of ours.

Escaped are the C0 controls but TAB, DEL, the C1 controls, the Unicode line separators and bidi
controls, and bytes that are not UTF-8. Each step is one pass in C over a whole batch of lines.
"""

import codecs
import re
from typing import Final

_ALL_BUT_ASCII_CONTROLS: Final = b"\t\n" + bytes([*range(0x20, 0x7F), *range(0x80, 0x100)])
_SHORT_FORMS: Final = {0x0D: rb"\r"}

_PIECE: Final = 32 << 10  # whose text stays in the cache, and needs no new pages
_C1_CONTROL: Final = re.compile(rb"\xc2[\x80-\x9f]")
_WIDE_CONTROLS: Final = [
    (chr(code), chr(code).encode())
    for code in (0x61C, 0x200E, 0x200F, *range(0x2028, 0x202F), *range(0x2066, 0x206A))
]


def escape_lines(data: bytes) -> bytes:
    """Escape all but the LFs."""
    for control in set(data.translate(None, _ALL_BUT_ASCII_CONTROLS)):
        data = data.replace(bytes([control]), _SHORT_FORMS.get(control, rb"\x%02x" % control))
    return data if data.isascii() else _escape_beyond_ascii(data)


def _wide_controls_in(data: bytes) -> set[str]:
    """Raises UnicodeDecodeError."""
    possible = [each for each, coded in _WIDE_CONTROLS if coded[0] in data and coded[-1] in data]
    found, rest = set[str](), memoryview(data)
    while rest:
        text, used = codecs.utf_8_decode(rest[:_PIECE], None, len(rest) <= _PIECE)
        found.update(filter(text.__contains__, possible))
        rest = rest[used:]
    return found


def _escape_strays(data: bytes) -> bytes:
    """Those that are not UTF-8. Decoding with backslashreplace would take seconds for a long line.

    The text's own \\udc stands aside as a NUL, of which it has none left.
    """
    text = data.replace(rb"\udc", b"\0").decode(errors="surrogateescape")
    escaped = text.encode(errors="backslashreplace")
    return escaped.replace(rb"\udc", rb"\x").replace(b"\0", rb"\udc")


def _escape_beyond_ascii(data: bytes) -> bytes:
    try:
        controls = _wide_controls_in(data)
    except UnicodeDecodeError:
        controls = _wide_controls_in(data := _escape_strays(data))
    for control in controls:
        data = data.replace(control.encode(), rb"\u%04x" % ord(control))
    if 0xC2 in data:
        data = _C1_CONTROL.sub(lambda match: rb"\u%04x" % match[0][1], data)
    return data


def escape(data: bytes) -> bytes:
    return escape_lines(data).replace(b"\n", rb"\n")


def printable(text: str) -> str:
    return escape(text.encode(errors="surrogateescape")).decode()


def valid_text(name: str) -> str:
    """A name may hold bytes that are not UTF-8, and many JSON parsers refuse a lone surrogate."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
