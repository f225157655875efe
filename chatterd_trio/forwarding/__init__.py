"""TCP connections that ride on a link, and so outlive the network.

exposing     from streams to a target
forwarder    from a local port to streams
splice       one socket and one stream, joined
troubles     what went wrong with a connection
"""

from .exposing import Exposed, expose
from .forwarder import LINK_WAIT, Forwarder, check_service, open_forwarder
from .troubles import Trouble, Troubles

__all__ = [
    "LINK_WAIT",
    "Exposed",
    "Forwarder",
    "Trouble",
    "Troubles",
    "check_service",
    "expose",
    "open_forwarder",
]
