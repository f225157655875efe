"""Output for the commands that only print."""

from ..failure import Failure


def write_out(text: str) -> None:
    """As UTF-8, whatever the locale. Raises Failure."""
    try:
        with open(1, "wb", closefd=False) as stdout:
            stdout.write(text.encode())
    except OSError as error:
        raise Failure(f"cannot write to stdout: {error.strerror}") from None
