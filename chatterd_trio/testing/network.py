"""A network in memory that fails on demand. It runs on Trio's clock, and has no tasks."""

import errno
import itertools
import math
import operator
import os
from collections import deque

import trio

from ..transport.address import Address, parse_address
from ..transport.prompt_stream import PromptStream
from ..wire.frames import Piece


class MemoryNetwork:
    """Pass it as `network=` to `connect` and `listen`. Its attributes may be changed at any time.

    delay: seconds from one end to the other.
    rate: bytes a second, for each direction of each connection.
    segment: the most that one read returns, which shows up code that relies on how bytes arrive.
    buffer_bytes: how much one direction holds before its writer blocks.
    """

    def __init__(
        self,
        *,
        delay: float = 0.0,
        rate: float = math.inf,
        segment: int = 1 << 20,
        buffer_bytes: int = 1 << 20,
    ) -> None:
        self.delay = delay
        self.rate = rate
        self.segment = segment
        self.buffer_bytes = buffer_bytes
        self.connections: list[MemoryConnection] = []  # those with an open end, oldest first
        self._ports: dict[Address, _Port] = {}
        self._free_ports = itertools.cycle(range(49152, 65536))
        self._healed: trio.Event | None = None
        self._cuts: deque[int] = deque()

    def cut(self) -> None:
        """Reset every connection. What was on its way is lost."""
        for connection in self.connections:
            connection.cut()

    def half_cut(self) -> None:
        """Reset every connection at the dialling end only, as a NAT that forgot it does."""
        for connection in self.connections:
            connection.half_cut()

    def cut_next_after(self, *sizes: int) -> None:
        """Reset the next connections, each after so many bytes, counting both ways."""
        self._cuts += sizes

    def black_hole(self) -> None:
        """Pull the cable: nothing arrives and dials hang, until `heal`."""
        self._healed = self._healed or trio.Event()

    def heal(self) -> None:
        """Connections that have lasted deliver what they held, as TCP does."""
        if self._healed is not None:
            self._healed.set()
            self._healed = None

    async def _wait_until_healed(self) -> None:
        while self._healed is not None:
            await self._healed.wait()

    async def dial(self, address: Address | str) -> trio.abc.HalfCloseableStream:
        """Also of use to a test that plays a peer by hand."""
        await trio.sleep(2 * self.delay)
        await self._wait_until_healed()
        if (port := self._ports.get(_parsed(address))) is None:
            raise OSError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
        connection = MemoryConnection(self, self._cuts.popleft() if self._cuts else math.inf)
        self.connections.append(connection)
        dialling, accepting = connection._ends
        port.arrivals.send_nowait((accepting, Address("127.0.0.1", next(self._free_ports))))
        return dialling

    async def bind(self, address: Address | str) -> "_Port":
        """Any host will do, and port 0 takes a free one. Raises OSError."""
        await trio.lowlevel.checkpoint()
        if not (address := _parsed(address)).port and address.path is None:
            address = Address(address.host, next(self._free_ports))
        if address in self._ports:
            raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
        port = self._ports[address] = _Port(self, address)
        return port


def _parsed(address: Address | str) -> Address:
    return parse_address(address) if isinstance(address, str) else address


class _Port:
    def __init__(self, network: MemoryNetwork, address: Address) -> None:
        self._network = network
        self.address = address
        self.arrivals, self._queue = trio.open_memory_channel[tuple[_End, Address]](math.inf)

    async def accept(self) -> tuple[trio.abc.HalfCloseableStream, Address]:
        return await self._queue.receive()

    def close(self) -> None:
        del self._network._ports[self.address]
        for _ in range(self._queue.statistics().current_buffer_used):
            self._queue.receive_nowait()[0].close()


class MemoryConnection:
    """One connection of a `MemoryNetwork`, for a fault that spares the others.

    Its `rate`, unless None, stands in place of the network's.
    """

    def __init__(self, network: MemoryNetwork, lifetime: float) -> None:
        self._network = network
        self.rate: float | None = None
        self._lifetime = lifetime  # bytes that it will still deliver
        self._ends = _End(self), _End(self)
        self._ends[0].far, self._ends[1].far = self._ends[1], self._ends[0]

    def cut(self) -> None:
        """Reset it at both ends."""
        for end in self._ends:
            end.fail(reset=True)

    def half_cut(self) -> None:
        """Reset it at the dialling end only."""
        self._ends[0].fail(reset=True)
        self._ends[1].fail(reset=False)

    def black_hole(self) -> None:
        """Nothing arrives on it ever again, and neither end is told."""
        for end in self._ends:
            end.fail(reset=False)


class _End(PromptStream):
    far: "_End"

    def __init__(self, connection: MemoryConnection) -> None:
        super().__init__()
        self._connection = connection
        self._network = connection._network
        self._incoming: deque[tuple[float, bytes]] = deque()  # with arrival times; b"" is EOF
        self._held = 0
        self._line_free_at = -math.inf
        self._reset = self._deaf = self._closed = self._has_shut_down = self._is_receiving = False
        self._changed = trio.lowlevel.ParkingLot()  # its reader waits here, and the far writer

    def fail(self, *, reset: bool) -> None:
        self._deaf = True
        self._reset |= reset
        self._wake()

    @property
    def _rate(self) -> float:
        return self._connection.rate or self._network.rate

    def _wake(self) -> None:
        self._changed.unpark_all()
        self.far._changed.unpark_all()

    def _check(self) -> None:
        if self._closed:
            raise trio.ClosedResourceError
        if self._reset:
            raise trio.BrokenResourceError from OSError(errno.ECONNRESET, "reset")

    def _arrive(self, data: bytes) -> None:
        network = self._network
        self._line_free_at = max(self._line_free_at, trio.current_time()) + len(data) / self._rate
        self._incoming.append((self._line_free_at + network.delay, data))
        self._held += len(data)
        self._changed.unpark_all()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        if max_bytes is not None and operator.index(max_bytes) < 1:
            raise ValueError("max_bytes must be at least 1")
        if self._is_receiving:
            raise trio.BusyResourceError("another task is receiving on this stream")
        self._is_receiving = True
        try:
            return await self._receive(max_bytes)
        finally:
            self._is_receiving = False

    async def _receive(self, max_bytes: int | None) -> bytes:
        network, connection = self._network, self._connection
        if self._incoming or self._reset or self._closed:
            await trio.lowlevel.checkpoint()
        while True:
            self._check()
            if self._deaf or not self._incoming:
                await self._changed.park()
            elif network._healed is not None:
                await network._wait_until_healed()
            elif (arrival := self._incoming[0][0]) > trio.current_time():
                with trio.move_on_at(arrival):
                    await self._changed.park()
            elif connection._lifetime <= 0:
                connection.cut()
            else:
                break
        data = self._incoming[0][1]
        size = int(min(max_bytes or len(data), network.segment, connection._lifetime))
        if size < len(data):
            data, self._incoming[0] = data[:size], (arrival, data[size:])
        elif data:
            self._incoming.popleft()
        self._held -= len(data)
        self._changed.unpark_all()
        connection._lifetime -= len(data)
        if connection._lifetime <= 0:
            connection.cut()
        return data

    def _send_some(self, pieces: list[Piece]) -> int:
        self._check_writable()
        network, far = self._network, self.far
        data = b"".join(pieces)[: max(network.buffer_bytes - far._held, 0)]
        # On a slow line the bytes trickle in, a hundredth of a second's worth at a time.
        step = int(max(min(self._rate / 100, len(data)), 1))
        for start in range(0, len(data), step):
            far._arrive(data[start : start + step])
        return len(data)

    async def _wait_writable(self) -> None:
        await trio.lowlevel.checkpoint()
        while True:
            self._check_writable()
            if self.far._held < self._network.buffer_bytes:
                return
            await self.far._changed.park()

    def _check_writable(self) -> None:
        self._check()
        if self._has_shut_down:
            raise trio.ClosedResourceError("this end has sent its EOF")
        if self.far._closed and not self._deaf and self._network._healed is None:
            raise trio.BrokenResourceError from OSError(errno.EPIPE, "closed")

    async def _shut_down(self) -> None:
        self._check()
        self._has_shut_down = True
        self.far._arrive(b"")

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.far._arrive(b"")
            self._wake()
            if self.far._closed:
                self._network.connections.remove(self._connection)

    async def aclose(self) -> None:
        self.close()
        await trio.lowlevel.checkpoint()
