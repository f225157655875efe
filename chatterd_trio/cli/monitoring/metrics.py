"""An endpoint's statistics as metrics. No label or value comes from a peer."""

import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

import trio

from ... import Address, Endpoint, Statistics
from ..failure import Failure

if TYPE_CHECKING:
    from prometheus_client import Metric

_MAX_REQUEST: Final = 16 << 10
_MAX_SCRAPERS: Final = 32
_SCRAPE_DEADLINE: Final = 5.0


def _table(now: Statistics) -> list[tuple[str, str, float | None]]:
    """Counters are those whose names end in _total."""
    return [
        ("links", "Peers linked now", now.links),
        ("messages_sent_total", "Messages taken for sending", now.messages_sent),
        ("messages_received_total", "Messages received", now.messages_received),
        ("sent_bytes_total", "Bytes of messages taken for sending", now.bytes_sent),
        ("received_bytes_total", "Bytes of messages received", now.bytes_received),
        ("unconfirmed_messages", "Messages not yet confirmed", now.unconfirmed_messages),
        ("unconfirmed_bytes", "Bytes not yet confirmed", now.unconfirmed_bytes),
        ("streams", "Streams open now", now.streams),
        ("streams_opened_total", "Streams opened by either side", now.streams_opened),
        ("stream_sent_bytes_total", "Bytes of streams taken for sending", now.stream_bytes_sent),
        ("stream_received_bytes_total", "Bytes of streams read", now.stream_bytes_received),
        ("timeouts_total", "Peers declared dead", now.timeouts),
        ("reconnects_total", "Redials, or on a listener resumed links", now.reconnects),
        ("round_trip_seconds", "Round-trip time of the slowest peer", now.round_trip),
        ("event_loop_lag_seconds", "How late the last heartbeat was", now.loop_lag),
        ("event_loop_lag_max_seconds", "The latest that a heartbeat has been", now.max_loop_lag),
        ("missed_heartbeats_total", "Heartbeats skipped in a stall", now.missed_heartbeats),
        ("wall_steps_total", "Steps of the wall clock", now.wall_steps),
        ("events_discarded_total", "Notices lost while stdout was blocked", now.events_discarded),
    ]


def snapshot(endpoint: Endpoint) -> str:
    table = _table(endpoint.statistics())
    return " ".join(
        f"chatterd_{name}={round(value, 6)}" for name, _, value in table if value is not None
    )


async def _open_listeners(address: Address) -> list[trio.SocketListener]:
    is_any_ipv6 = ":" in address.host and not address.host.strip(":0")
    if is_any_ipv6 and socket.has_dualstack_ipv6():  # Trio's own listeners take one family each
        server = socket.create_server(address, family=socket.AF_INET6, dualstack_ipv6=True)
        return [trio.SocketListener(trio.socket.from_stdlib_socket(server))]
    return await trio.open_tcp_listeners(address.port, host=address.host)


class MetricsServer:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._scrapers: dict[trio.CancelScope, None] = {}

    async def bind(self, address: Address) -> Address:
        try:
            self._listeners = await _open_listeners(address)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise Failure(f"cannot serve metrics on {address}: {reason}") from None
        return Address(*self._listeners[0].socket.getsockname()[:2])

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        for name, about, value in _table(self._endpoint.statistics()):
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            yield family(f"chatterd_{name}", about, value)

    async def run(self) -> None:
        import prometheus_client  # now, since a scrape may come when descriptors have run out

        self._prometheus = prometheus_client
        async with trio.open_nursery() as nursery:
            for listener in self._listeners:
                nursery.start_soon(self._accept, listener, nursery)

    async def _accept(self, listener: trio.SocketListener, nursery: trio.Nursery) -> None:
        async with listener:
            while True:
                try:
                    nursery.start_soon(self._answer, await listener.accept())
                except OSError:  # out of descriptors, which the link's listener reports
                    await trio.sleep(0.1)

    async def _answer(self, stream: trio.SocketStream) -> None:
        if len(self._scrapers) >= _MAX_SCRAPERS:  # idle connections must not lock out a scrape
            (oldest := next(iter(self._scrapers))).cancel()
            del self._scrapers[oldest]
        with stream.socket, trio.move_on_after(_SCRAPE_DEADLINE) as scope:
            self._scrapers[scope] = None
            try:
                request = b""
                async for data in stream:
                    request += data
                    if b"\n\n" in request.replace(b"\r", b"") or len(request) > _MAX_REQUEST:
                        await stream.send_all(self._response(request))
                        break
            except trio.BrokenResourceError:
                pass
            finally:
                self._scrapers.pop(scope, None)

    def _response(self, request: bytes) -> bytes:
        status, body = "404 Not Found", b"Only GET /metrics is served here.\n"
        if request.startswith((b"GET /metrics ", b"GET /metrics?")):
            registry = self._prometheus.CollectorRegistry()
            registry.register(self)
            status, body = "200 OK", self._prometheus.generate_latest(registry)
        head = (
            f"HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        return head.encode() + body
