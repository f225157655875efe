"""Taking back what a listener has sent to one peer alone."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..wire.records import Record
from .listener_role import ListenerRole
from .node import Node
from .peer import Peer

if TYPE_CHECKING:
    from .spool.changes import Row

Read = Callable[[int, int, int], "list[Row]"]


def take_back(
    node: Node[ListenerRole], peer: Peer | str, read: Read | None, now: float
) -> list[Record]:
    """`read` is that of the node's store. Raises KeyError for a peer that is not ours."""
    links = node.role.holders(peer, now)
    node.outgoing.seal(now)
    taken = node.members.losses.unreported.take(peer)
    for link in links:
        if node.storage is not None and read is not None:
            node.storage.spool.advance(now)
            taken += node.storage.spool.take_private(link, read)
        else:
            taken += node.switchboard.take_private(link)
        node.role.stop_expecting(link)
    return taken
