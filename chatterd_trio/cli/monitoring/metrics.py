"""An endpoint's statistics as metrics. No label or value comes from a peer."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ... import Endpoint, Statistics

if TYPE_CHECKING:
    from prometheus_client import Metric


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
    table = _table(endpoint.statistics(peers=False))
    return " ".join(
        f"chatterd_{name}={round(value, 6)}" for name, _, value in table if value is not None
    )


class Metrics:
    def __init__(self, endpoint: Endpoint) -> None:
        import prometheus_client  # now, since a scrape may come when descriptors have run out

        self._endpoint = endpoint
        self._prometheus = prometheus_client
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(self)

    def collect(self) -> Iterator["Metric"]:
        kinds = self._prometheus.metrics_core
        for name, about, value in _table(self._endpoint.statistics(peers=False)):
            family = (
                kinds.CounterMetricFamily if name.endswith("_total") else kinds.GaugeMetricFamily
            )
            yield family(f"chatterd_{name}", about, value)

    def render(self) -> bytes:
        return self._prometheus.generate_latest(self._registry)
