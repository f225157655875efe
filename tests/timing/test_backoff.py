import math
from random import Random

import pytest

from chatterd_trio.timing import Backoff


@pytest.mark.parametrize(
    ("first", "largest", "windows"),
    [
        (200, 5000, [200, 400, 800, 1600, 3200, 5000, 5000]),
        (1, 5, [1, 2, 4, 5, 5]),
        (900, 301, [301, 301]),
    ],
)
def test_equal_jitter_before_and_after_a_reset(first, largest, windows):
    backoff, twin = Backoff(first, largest, rng=Random(7)), Random(7)
    for _ in range(2):
        expected = [window // 2 + twin.randint(0, window // 2) for window in windows]
        assert [backoff.next_ms() for _ in windows] == expected
        backoff.reset()


@pytest.mark.parametrize("bad", [0, -1, 1.5, math.nan])
def test_bad_values(bad):
    with pytest.raises(ValueError, match="first_ms"):
        Backoff(bad, 10)
    with pytest.raises(ValueError, match="max_ms"):
        Backoff(10, bad)
