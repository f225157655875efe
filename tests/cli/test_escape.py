import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatterd_trio.cli.text.escape import escape, escape_lines

BIDI = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (b"a\nb\rc", rb"a\nb\rc"),
        (b"\x1b[2J\0\x7f", rb"\x1b[2J\x00\x7f"),
        ("\x9b\u202e\u2028".encode(), rb"\u009b\u202e\u2028"),
        (b"\xff\x9b\xe2\x80", rb"\xff\x9b\xe2\x80"),
    ],
)
def test_controls_and_broken_utf8_are_spelled_out(data, shown):
    assert escape(data) == shown


@pytest.mark.parametrize(
    "text",
    [
        "tab\there \\ back",
        "Grüße «€» — …",
        "日本語",
        "שלום",
        "می\u200cخواهم",
        "👩\u200d👩\u200d👧 🇩🇪 ❤\ufe0f",
    ],
)
def test_ordinary_text_is_untouched(text):
    assert escape(text.encode()) == text.encode()


@given(
    st.lists(
        st.binary(max_size=3)
        | st.text(st.characters(max_codepoint=0x2070) | st.sampled_from(BIDI)).map(str.encode)
    )
)
def test_nothing_that_acts_on_a_terminal_is_left(pieces):
    for character in escape(b"".join(pieces)).decode().replace("\t", ""):
        assert unicodedata.category(character) not in ("Cc", "Zl", "Zp")
        assert character not in BIDI


@pytest.mark.parametrize("before", range(32_764, 32_770))
def test_a_long_batch_is_checked_across_its_pieces(before):
    start = b"x" * before
    assert escape_lines(start + "\u202eé".encode()) == start + "\\u202eé".encode()
    assert escape_lines(start + b"\xe2\x80") == start + rb"\xe2\x80"


def test_what_looks_like_an_escape_stays_as_it_is_beside_stray_bytes():
    assert escape(b"\\udcff\xff\0\\ud\x80") == rb"\udcff\xff\x00\ud\x80"
