class StateError(Exception):
    """The state directory cannot be used. The text says why, and what to do."""


class StateInUseError(StateError):
    """Another process has the state directory, or another endpoint of this one."""


def damaged(path: str, how: object) -> StateError:
    return StateError(
        f"the state directory {path} is damaged ({how}). Restore it from a backup, or move it aside"
        " to start afresh: what it had not sent is then lost, and followed files are sent again"
    )
