"""Whatever is said, by whatever name, can be drawn at any width and in any locale."""

import random

import pytest
import urwid

from chatterd_trio.cli.screen import widgets
from chatterd_trio.cli.screen.editor import InputLine
from chatterd_trio.cli.screen.names import Mentions

SCRIPTS = [
    *[(0x00, 0x7F), (0x20, 0x20), (0x80, 0xFF), (0x300, 0x36F), (0x400, 0x4FF), (0x600, 0x6FF)],
    *[(0x900, 0x97F), (0xB80, 0xBFF), (0xD00, 0xDFF), (0xE00, 0xFFF), (0x1000, 0x109F)],
    *[(0x1100, 0x11FF), (0x1780, 0x17FF), (0x200B, 0x200D), (0x2000, 0x27FF), (0x3040, 0x30FF)],
    *[(0xDC80, 0xDCFF), (0xFE0E, 0xFE0F), (0x1F1E6, 0x1F1FF), (0x1F3FB, 0x1F3FF)],
    *[(0x1F600, 0x1F64F), (0xE000, 0x10FFFF)],
]
ROUNDS = 150


def babble(rng, longest):
    scripts = rng.sample(SCRIPTS, rng.randint(1, 4))
    return "".join(chr(rng.randint(*rng.choice(scripts))) for _ in range(rng.randint(1, longest)))


@pytest.fixture(params=["utf-8", "iso8859-1", "ascii", "euc_jp", "gbk"])
def encoding(request):
    with urwid.util.set_temporary_encoding(request.param):
        yield request.param


def drawn(widget, size, encoding):
    rows = widget.render(size, True).content()
    return ["".join(data.decode(encoding) for _, _, data in row) for row in rows]


def test_any_text_and_name_can_be_drawn(encoding):
    rng = random.Random(1)
    for _ in range(ROUNDS):
        size = rng.choice([rng.randint(1, 16), rng.randint(17, 90)]), rng.randint(1, 12)
        name, text = babble(rng, 40), babble(rng, 150).encode(errors="surrogateescape")
        conversation = widgets.Conversation(widgets.Colours(), Mentions(name))
        conversation.add([widgets.Line(None, text), widgets.Line(name, text, widgets.Mark.WAITING)])
        panel = urwid.Filler(widgets.Text([widgets.shown_name(name)], clip=True))
        body = widgets.Body(conversation, panel)
        body.fit(size[0])
        rows = drawn(body, size, encoding)
        assert len(rows) == size[1]
        assert not any(each < " " or "\x7f" <= each <= "\x9f" for each in "".join(rows))


def test_anything_can_be_typed(encoding):
    rng = random.Random(2)
    for _ in range(ROUNDS):
        size, line = (rng.randint(1, 60),), InputLine(lambda _: True, list)
        line.insert_text(babble(rng, 80))
        for key in rng.choices(["left", "left", "right", "backspace", "delete", "home"], k=4):
            assert len(drawn(line, size, encoding)) == line.rows(size) == 1
            assert 0 <= line.get_cursor_coords(size)[0] < size[0]
            line.keypress(size, key)


@pytest.mark.parametrize("encoding", ["utf-8"], indirect=True)
def test_wrapping_loses_nothing_but_spaces(encoding):
    rng = random.Random(3)
    for _ in range(ROUNDS):
        text = widgets.shown_name(babble(rng, 150))
        rows = drawn(widgets.Text([text]), (rng.randint(4, 40),), encoding)
        assert "".join(rows).replace(" ", "") == text.replace(" ", "")
    assert drawn(widgets.Text(["one two three"]), (8,), encoding) == ["one two ", "three   "]


@pytest.mark.parametrize(
    ("name", "text", "is_named"),
    [
        ("anna", "hi @Anna!", True),
        ("anna", "a banana for joanna", False),
        ("A", "a word", False),
        ("A", "A: a word", True),
        ("c++", "ask c++ then", True),
        ("Иван", "иван, привет", True),
        ("Иван", "Иванов", False),
        ("田中", "こんにちは田中さん", True),
        ("bob", "bobさん", True),
    ],
)
def test_a_mention_is_the_whole_name(name, text, is_named):
    assert Mentions(name).any_in(text.encode()) == is_named


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ([*"hi a", "tab"], "hi Ann Lee |"),
        ([*"hi @a", "tab", "tab"], "hi @anna |"),
        ([*"hi a", "tab", "tab", "tab"], "hi a|"),
        (["tab"], "Ann Lee |"),
        ([*"/q", "tab"], "/quit |"),
        ([*"say /q", "tab"], "say /q|"),
        ([*"b x", "left", "left", "tab", "b", "tab"], "bob bob | x"),
        ([*"one, два three", "meta b", "ctrl left"], "one, |два three"),
        ([*"one, два three", "home", "meta f", "ctrl right"], "one, два| three"),
        ([*"one two three", "meta backspace", "home", "meta d"], "| two "),
        (["begin paste", "a", "tab", "enter", "enter", "b", "end paste"], "a\t\n\nb|"),
    ],
)
def test_editing(keys, line):
    editor = InputLine(pytest.fail, lambda: ["/quit", "anna", "bob", "Ann Lee"])
    for key in keys:
        editor.keypress((40,), key)
    assert f"{editor.edit_text[: editor.edit_pos]}|{editor.edit_text[editor.edit_pos :]}" == line
