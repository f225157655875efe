"""The `wait` command."""

from processes import run


def test_waiting_for_a_file_or_in_vain(start, tmp_path, nobody):
    waiting = start("wait", "--file", tmp_path / "ready")
    result = run("wait", "--peer", f"A@{nobody}", "--budget-ms", 100)
    assert (result.returncode, waiting.process.poll()) == (1, None)
    assert (
        result.stderr
        == f"chatterd: error: A@{nobody} was not ready within 100ms: Connection refused\n"
    )
    (tmp_path / "ready").touch()
    assert waiting.wait() == 0


def test_waiting_for_a_file_needs_no_key(start, tmp_path):
    assert start("wait", "--file", tmp_path, env={"CHATTERD_KEY": "not there"}).wait() == 0
