"""Fake clocks and an in-memory network, for testing under `trio.testing.MockClock`."""

from .clocks import FakeClocks
from .network import MemoryConnection, MemoryNetwork

__all__ = ["FakeClocks", "MemoryConnection", "MemoryNetwork"]
