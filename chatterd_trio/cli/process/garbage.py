"""When the daemon collects garbage.

Each idle link makes and frees a few objects a second, and at the default threshold the collector's
walks over all the links are a third of the work. What does leave cycles behind is a connection's
end, and those of trio.SSLStream hold large buffers. So collect by the number of endings instead.
"""

import gc
from typing import Final

_THRESHOLD: Final = 20_000
_MIN_ENDINGS: Final = 8


class Collector:
    def __init__(self) -> None:
        gc.freeze()
        gc.set_threshold(_THRESHOLD, 2, 2)
        self._endings = 0

    def note_ending(self, links: int) -> None:
        """A walk costs as much as there are links, so with many it is that much rarer."""
        self._endings += 1
        if self._endings >= max(_MIN_ENDINGS, links):
            self._endings = 0
            gc.collect()
