"""The end of the process."""

import atexit
import sys
from collections.abc import Callable


def call_at_exit(
    function: Callable[[], None], *, only_in_children: bool = False
) -> Callable[[], None]:
    """While daemon threads still run. Returns the way to take that back."""
    if not only_in_children:
        atexit.register(function)
    finalizer = None
    if "multiprocessing.util" in sys.modules:  # whose children may end without `atexit`
        from multiprocessing import parent_process, util

        if parent_process() is not None:
            finalizer = util.Finalize(None, function, exitpriority=0)

    def cancel() -> None:
        atexit.unregister(function)
        if finalizer is not None:
            finalizer.cancel()

    return cancel
