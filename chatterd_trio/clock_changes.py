"""What `timing` notices and an endpoint reports. Neither imports the other, so it stands here."""

import attrs


@attrs.frozen
class WallStepped:
    """The wall clock was set forward by `seconds`, or back if that is negative."""

    seconds: float


@attrs.frozen
class Suspended:
    """The machine slept for `seconds`, which Trio's clock did not count."""

    seconds: float
