"""A listener's links by name, for sends that give no more than that.

What is sent to a name that nobody has is kept by a link that only stands for it. The first peer of
that name takes those messages over.
"""

from .events import DropReason
from .link import Link, LinkPhase


class Names:
    def __init__(self, *, has_spool: bool) -> None:
        self._has_spool = has_spool
        self._links: dict[str, dict[Link, None]] = {}  # the latest to have linked last
        self.expected: dict[str, Link] = {}

    def add(self, link: Link) -> None:
        if not link.peer.guest:
            namesakes = self._links.setdefault(link.peer.name, {})
            namesakes.pop(link, None)
            namesakes[link] = None

    def expect(self, link: Link) -> None:
        self.expected[link.peer.name] = link

    def forget(self, link: Link) -> None:
        name = link.peer.name
        if self.expected.get(name) is link:
            del self.expected[name]
        elif link in (namesakes := self._links.get(name, {})):
            del namesakes[link]
            if not namesakes:
                del self._links[name]

    def linked(self, name: str) -> Link | None:
        for link in reversed(self._links.get(name, {})):
            has_hung_up = link.peer.plain and link.feed.dropped_for is DropReason.LEFT
            if link.phase is LinkPhase.LINKED and not has_hung_up:
                return link
        return None

    def keeping(self, name: str) -> Link | None:
        """The link that keeps messages for that name."""
        expected = self.expected.get(name)
        if expected is not None and self._keeps(expected):
            return expected  # even beside a peer that is about to take over, for the order's sake
        away = (link for link in reversed(self._links.get(name, {})) if self._keeps(link))
        return self.linked(name) or next(away, None)

    def holders(self, name: str) -> list[Link]:
        """All that may have messages for that name, the earliest first."""
        links = [*self._links.get(name, {}), self.expected.get(name)]
        return [link for link in links if link is not None and link.heir is None]

    def _keeps(self, link: Link) -> bool:
        """No flush would wait for one that has said goodbye."""
        if link.phase is LinkPhase.RETIRED or link.peer.plain:
            return False
        return self._has_spool or not link.feed.dropped_for
