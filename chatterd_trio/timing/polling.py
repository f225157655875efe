"""Waiting for a condition that can only be polled."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar, overload

import trio

from . import _checks
from ._checks import Duration

T = TypeVar("T")


class BudgetExceeded(TimeoutError):
    """`wait_until` ran out of time. `last_error` is the last exception it retried, if any."""

    def __init__(self, message: str, last_error: Exception | None = None) -> None:
        super().__init__(message)
        self.last_error = last_error


@overload
async def wait_until(
    predicate: Callable[[], Awaitable[T | None]],
    budget: Duration,
    *,
    interval: Duration = ...,
    retry_on: type[Exception] | tuple[type[Exception], ...] = ...,
) -> T: ...
@overload
async def wait_until(
    predicate: Callable[[], T | None],
    budget: Duration,
    *,
    interval: Duration = ...,
    retry_on: type[Exception] | tuple[type[Exception], ...] = ...,
) -> T: ...
async def wait_until(
    predicate: Callable[[], object],
    budget: Duration,
    *,
    interval: Duration = 0.05,
    retry_on: type[Exception] | tuple[type[Exception], ...] = (),
) -> object:
    """Call `predicate`, pausing `interval` seconds between calls, and return its first true result.

    An exception in `retry_on` counts as a false result; any other propagates. After `budget`
    seconds on Trio's clock, a call in progress is cancelled and `BudgetExceeded` is raised.
    Even a budget of zero allows one call.
    """
    budget = _checks.not_negative("budget", budget)
    interval = _checks.positive("interval", interval)
    last_error = None
    await trio.lowlevel.checkpoint()
    with trio.move_on_after(budget):
        while True:
            try:
                result = predicate()
                if isinstance(result, Awaitable):
                    result = await result
                if result:
                    return result
            except retry_on as error:
                last_error = error
            await trio.sleep(interval)
    reason = "" if last_error is None else f": {last_error!r}"
    raise BudgetExceeded(f"not ready within {budget:g}s{reason}", last_error) from last_error
