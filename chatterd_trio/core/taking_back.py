"""Taking back what a listener has sent to one peer alone."""

from collections.abc import Callable

from ..wire.records import Record
from .link import Link
from .listener_role import ListenerRole
from .node import Node
from .peer import Peer


def take_back(
    node: Node[ListenerRole],
    peer: Peer | str,
    from_spool: Callable[[Link], list[Record]] | None,
    now: float,
) -> list[Record]:
    """Raises KeyError for a peer that is not ours."""
    links = node.role.holders(peer, now)
    node.outgoing.seal(now)
    taken = node.members.losses.unreported.take(peer)
    for link in links:
        taken += (from_spool or node.switchboard.take_private)(link)
        node.role.stop_expecting(link)
    return taken
