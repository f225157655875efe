"""What a fork must not do to the databases that are open.

It waits until no thread is within SQLite, whose own locks would stay held in the child. And the
child never opens a database that was open in its parent, since SQLite believes that it still is.
"""

import os
import threading
from typing import Final

_registry: Final = threading.RLock()
_locks: Final["dict[str, threading.RLock]"] = {}
inherited: Final[set[str]] = set()


def lock_for(path: str) -> "threading.RLock":
    """To hold for each call on that database, until `forget`."""
    with _registry:
        return _locks.setdefault(path, threading.RLock())


def forget(path: str) -> None:
    with _registry:
        _locks.pop(path, None)


def _hold() -> None:
    _registry.acquire()
    for lock in _locks.values():
        lock.acquire()


def _release() -> None:
    for lock in _locks.values():
        lock.release()
    _registry.release()


def _disown() -> None:
    inherited.update(_locks)
    _release()
    _locks.clear()


os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_disown)
