"""The defaults of a link, for the library and the command alike. Times are in seconds."""

from typing import Final

HEARTBEAT: Final = 1.0
TIMEOUT: Final = 3.0
METERED_HEARTBEAT: Final = 30.0
METERED_TIMEOUT: Final = 90.0
METERED_GATHER: Final = 1.0
BACKOFF: Final = 0.2
MAX_BACKOFF: Final = 5.0
LINGER: Final = 10.0
KEEP_ABSENT: Final = 3600.0
STALL_TIMEOUTS: Final = 10
BUFFER_BYTES: Final = 8 << 20
MAX_BUFFER_BYTES: Final = 64 << 20  # which it grows to on a long, fast path, unless it is given
SPOOL_BYTES: Final = 1 << 30
MAX_PEERS: Final = 16384
UI_HISTORY: Final = 100
