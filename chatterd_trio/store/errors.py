class StateError(Exception):
    """The state directory cannot be used. The text says why, and what to do."""


class StateInUseError(StateError):
    """Another process has the state directory, or another endpoint of this one."""


class NatsError(Exception):
    """The room cannot be had on NATS. The text says why, and holds no credentials."""


class RoomLostError(NatsError):
    """JetStream no longer has the log that this listener was reading."""


def damaged(path: str, how: object) -> StateError:
    return StateError(
        f"the state directory {path} is damaged ({how}). Restore it from a backup, or move it aside"
        " to start afresh: what it had not sent is then lost, and followed files are sent again"
    )
