import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from chatterd_trio.files.paths import PathTemplate, file_name

PARTS = [b".", b"/", b"%", b"2F", b"-", b"\0", b"\n", b"\xff", b"a", "é\u202e".encode(), b"x" * 100]
names = st.lists(st.sampled_from(PARTS), max_size=6).map(
    lambda parts: b"".join(parts).decode(errors="surrogateescape")
)


@given(names, names)
@example("", "%")
@example("x" * 254 + "a", "x" * 254 + "b")
def test_any_name_is_one_harmless_file_name_of_its_own(one, other):
    name = file_name(one)
    assert (name == file_name(other)) == (one == other)
    assert 0 < len(name) <= 200
    assert name.decode().isprintable()
    assert b"/" not in name
    assert name[0] not in b".-"


@pytest.mark.parametrize("name", ["web1.example.net", "Zürich", "東京", "မြန်မာ"])
def test_an_ordinary_name_stays_as_it_is(name):
    assert file_name(name).decode() == name


def test_a_template():
    template = PathTemplate("/srv/{{x}}/{peer}/{source}.log")
    assert template.path(peer="../a", source=None) == b"/srv/{x}/%2E.%2Fa/stdin.log"


@pytest.mark.parametrize("template", ["{host}", "{}", "{peer!r}", "{peer.x}", "{peer", "", "logs/"])
def test_a_template_that_cannot_work(template):
    with pytest.raises(ValueError, match=r"field|brace|path of a file"):
        PathTemplate(template)
