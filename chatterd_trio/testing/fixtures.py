"""A pytest plugin, which pytest finds by itself. It needs pytest-trio."""

from typing import Any

import pytest
import trio
import trio.testing

from .network import MemoryNetwork


@pytest.fixture
def memory_network(
    request: pytest.FixtureRequest, autojump_clock: trio.testing.MockClock
) -> MemoryNetwork:
    """A network to pass as `network=`, under a clock that jumps ahead whenever all tasks wait."""

    def run(test: Any, **options: Any) -> Any:
        options["clock"] = autojump_clock
        return trio.run(test, **options)

    # pytest-trio looks for a clock only among the test's own arguments.
    request.node.add_marker(pytest.mark.trio(run=run), append=False)
    return MemoryNetwork()
