"""What the core's parts have noted for the runtime since it last asked."""

import math

from .confirm_delay import DELAY
from .link import Link


class Agenda:
    __slots__ = ("_later", "doubts", "due_at", "news", "relieved")

    def __init__(self) -> None:
        self.news: dict[Link, None] = {}
        self.relieved: dict[Link | None, None] = {}
        self.doubts: list[tuple[Link, float]] = []
        self._later: dict[Link, None] = {}
        self.due_at = math.inf

    def write(self, link: Link) -> None:
        """There is something to tell that peer."""
        self.news[link] = None

    def write_to_all(self, links: dict[Link, None]) -> None:
        self.news |= links

    def write_later(self, link: Link, now: float) -> None:
        if not self._later:
            self.wake_at(now + DELAY)
        self._later[link] = None

    def wake_at(self, at: float) -> None:
        """Only the earliest counts, so whoever is still waiting then must ask again."""
        if at < self.due_at:
            self.due_at = at

    def end_delays(self, now: float) -> None:
        for link in self._later:
            link.confirm_delay.note_end_of_wait(now)
        self.news |= self._later
        self._later, self.due_at = {}, math.inf

    def relieve(self, link: Link | None) -> None:
        """Senders that wait may get further now, because of that link, or of the spool."""
        self.relieved[link] = None

    def doubt(self, link: Link, since: float) -> None:
        """Its connection is to time out now, unless it has been heard since then."""
        self.doubts.append((link, since))

    def take_news(self) -> dict[Link, None]:
        news, self.news = self.news, {}
        return news

    def take_relieved(self) -> dict[Link | None, None]:
        relieved, self.relieved = self.relieved, {}
        return relieved
