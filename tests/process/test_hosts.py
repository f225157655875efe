"""The command on hosts that differ from a developer's: other builds, containers, systemd."""

import pytest


@pytest.fixture
def prelude(tmp_path):
    """An environment in which Python runs some code before the command."""

    def prelude(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(tmp_path)}

    return prelude


def test_a_python_built_on_old_headers_links(listen, connect, prelude):
    env = prelude("import _socket; vars(_socket).pop('TCP_NOTSENT_LOWAT', None)")
    a = listen(env=env)
    connect(a.address, "--message", "hi", env=env)
    a.says("from B: hi")
