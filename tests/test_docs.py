"""Every Python example in the docs is a whole program that checks its own result."""

import runpy

import pytest

from examples import EXAMPLES


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, tmp_path):
    path = tmp_path / f"{name}.py"
    path.write_text(EXAMPLES[name])
    assert "assert" in EXAMPLES[name]
    runpy.run_path(str(path), run_name="__main__")
