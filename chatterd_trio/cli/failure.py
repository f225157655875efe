import os


class Failure(Exception):
    """A runtime failure: its text follows `chatterd: error: ` on stderr, and the exit is 1."""


def cannot_listen(address: str, error: OSError) -> Failure:
    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return Failure(f"cannot listen on {address}: {reason or error}")


def lines(count: int) -> str:
    return f"{count} line{'s' * (count != 1)}"
