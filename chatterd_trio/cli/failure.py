class Failure(Exception):
    """A runtime failure: its text follows `chatterd: error: ` on stderr, and the exit is 1."""


def lines(count: int) -> str:
    return f"{count} line{'s' * (count != 1)}"
