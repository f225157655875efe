import math
from unittest.mock import AsyncMock, Mock

import pytest
import trio

from chatterd_trio.timing import BudgetExceeded, wait_until


@pytest.mark.parametrize("kind", [Mock, AsyncMock])
async def test_returns_the_first_true_result(kind, autojump_clock):
    predicate = kind(side_effect=[None, OSError(), 0, "ready"])
    assert await wait_until(predicate, 10, interval=2, retry_on=(OSError,)) == "ready"
    assert trio.current_time() == 6


async def test_other_exceptions_are_not_retried(autojump_clock):
    with pytest.raises(KeyError):
        await wait_until(Mock(side_effect=KeyError), 10, retry_on=OSError)
    assert trio.current_time() == 0


async def test_the_timeout_carries_the_last_error(autojump_clock):
    last = OSError("second")
    predicate = Mock(side_effect=[OSError("first"), last, False])
    with pytest.raises(BudgetExceeded, match=r"within 2\.5s.*second") as caught:
        await wait_until(predicate, 2.5, interval=1, retry_on=OSError)
    assert caught.value.last_error is caught.value.__cause__ is last
    assert trio.current_time() == 2.5


async def test_the_budget_bounds_a_predicate_that_hangs(autojump_clock):
    with pytest.raises(TimeoutError) as caught:
        await wait_until(trio.sleep_forever, 3, retry_on=Exception)
    assert (caught.value.last_error, trio.current_time()) == (None, 3)


async def test_no_budget_still_looks_once(autojump_clock):
    assert await wait_until(lambda: 7, 0) == 7


async def test_bad_values():
    with pytest.raises(ValueError, match="budget"):
        await wait_until(bool, math.nan)
    with pytest.raises(ValueError, match="interval"):
        await wait_until(bool, 1, interval=0)
