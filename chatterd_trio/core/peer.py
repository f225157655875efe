"""The far end of a link, as users see it."""

import itertools

from ..wire.control import Feature

_ids = itertools.count(1)


class Peer:
    """The far end of a link. It is the same object through reconnects, and compares by identity.

    All but its name and id are False until the peer has said more than its JOIN.
    """

    __slots__ = ("__weakref__", "_features", "_id", "_name", "_plain")

    def __init__(self, name: str) -> None:
        self._id = next(_ids)
        self._name = name
        self._plain = False
        self._features = Feature.NONE

    def _learn(self, features: Feature | None) -> None:
        self._plain, self._features = features is None, features or Feature.NONE

    @property
    def name(self) -> str:
        """From its JOIN. Several peers may share a name."""
        return self._name

    @property
    def id(self) -> int:
        """A number that no other peer of this process has."""
        return self._id

    @property
    def plain(self) -> bool:
        """Whether it has shown that it speaks only v3, and so cannot confirm."""
        return self._plain

    @property
    def once(self) -> bool:
        """Whether it takes one whole stream and then leaves."""
        return Feature.ONCE in self._features

    @property
    def will_finish(self) -> bool:
        """Whether it has an input whose end it will declare, which `Finished` then reports."""
        return Feature.WILL_FINISH in self._features

    @property
    def raw(self) -> bool:
        """Whether it passes bytes on as they come, so that a line may be sent to it in parts."""
        return Feature.RAW in self._features

    @property
    def exactly_once(self) -> bool:
        """Whether it records what it has dealt with together with its output."""
        return Feature.EXACTLY_ONCE in self._features

    @property
    def guest(self) -> bool:
        """Whether it is sent no messages, as one that has come for streams or to ask."""
        return Feature.GUEST in self._features

    def __repr__(self) -> str:
        return f"<Peer {self._name!r} #{self._id}>"
