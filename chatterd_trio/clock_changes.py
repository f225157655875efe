"""What `timing` notices and an endpoint reports. Neither imports the other, so it stands here."""

from .frozen import Frozen


class WallStepped(Frozen):
    """The wall clock was set forward by `seconds`, or back if that is negative."""

    seconds: float


class Suspended(Frozen):
    """The machine slept for `seconds`, which Trio's clock did not count."""

    seconds: float
