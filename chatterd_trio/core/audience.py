"""The links that have caught up with the shared log, and so must be woken when it grows.

The others come back for more by themselves, when a write ends or credit arrives. So a record costs
nothing for a member that is slow, or dead and not yet timed out.
"""

from ..wire.records import Record
from .link import Link


class Audience:
    def __init__(self) -> None:
        self._for_messages: dict[Link, None] = {}
        self._for_notices: dict[Link, None] = {}
        self._has_messages = self.is_due = False

    def __len__(self) -> int:
        return len(self._for_messages)

    def add(self, link: Link) -> None:
        if link in self._for_notices:
            return
        self._for_messages[link] = None
        if not link.feed.awaits_receipt_of_notice:
            self._for_notices[link] = None

    def remove(self, link: Link) -> None:
        self._for_messages.pop(link, None)
        self._for_notices.pop(link, None)

    def note(self, record: Record) -> None:
        self._has_messages |= record.count > 0
        self.is_due = True

    def take_due(self) -> dict[Link, None]:
        due, self._for_notices = self._for_notices, {}
        if self._has_messages:
            due, self._for_messages = self._for_messages, {}
        self._has_messages = self.is_due = False
        return due
