"""Every Python example in the docs is a whole program that checks its own result."""

import re
import runpy

import pytest

from examples import EXAMPLES, PAGES


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, tmp_path):
    path = tmp_path / f"{name}.py"
    path.write_text(EXAMPLES[name])
    assert "assert" in EXAMPLES[name]
    runpy.run_path(str(path), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    prose = re.sub(r"`[^`]+`", "code", page.read_text())
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        headings = re.findall(r"^#+ (.*)", (page.parent / (name or page.name)).read_text(), re.M)
        anchors = [re.sub(r"[^-\w ]", "", each.lower()).replace(" ", "-") for each in headings]
        assert anchor in ["", *anchors], name
