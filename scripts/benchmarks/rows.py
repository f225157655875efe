"""What is compared with what. Slower contenders get less input, so runs take about as long."""

import dataclasses
from functools import partial

from . import clocks, copies, fleet, links, pipes, rooms, shippers, shipping, tunnels
from .links import deliveries_a_second, idle_cost, messages_a_second, round_trip
from .pipes import lines_a_second, ours, raw, socat

OURS, ZMQ, WS, SOCAT = "chatterd-trio", "pyzmq", "websockets on uvloop", "socat -b 262144"
RSYSLOG, SYSLOG_NG = "rsyslog, RELP", "syslog-ng, reliable disk buffer"
SHIPPERS = {
    OURS: shippers.ours,
    f"{OURS}, TLS": partial(shippers.ours, tls=True),
    RSYSLOG: shippers.rsyslog,
    SYSLOG_NG: shippers.syslog_ng,
}
INTERFACES = {f"{OURS}, {kind}": kind for kind in ("trio", "aio", "blocking")}
zmq = pipes.python_peer("zmq", "zmq")


@dataclasses.dataclass
class Row:
    title: str
    unit: str
    contenders: dict


def pipe_row(title, zmq_megabytes, *, more=None, megabytes=400, **shape):
    contenders = {
        f"{OURS} --raw": (raw(), megabytes, "raw"),
        f"{OURS}, text": (ours(), megabytes // 2, "text"),
        **(more or {}),
        SOCAT: (socat, megabytes, "raw"),
        ZMQ: (zmq, zmq_megabytes, "raw"),
    }
    runs = {
        name: partial(lines_a_second, ends, size, form=form, **shape)
        for name, (ends, size, form) in contenders.items()
    }
    if shape.get("size", 0) < 1 << 20:
        return Row(title, "M lines/s", runs)
    return Row(title, "lines/s", {name: lambda run=run: run() * 1e6 for name, run in runs.items()})


def log_row(title, megabytes, **path):
    kinds = {
        f"{OURS} --raw --compress": raw("--compress", **path),
        f"{OURS} --raw": raw(**path),
        "socat between two zstd -1": partial(pipes.socat_and_zstd, **path),
    }
    runs = {
        name: partial(lines_a_second, ends, megabytes, wide=pipes.LOG)
        for name, ends in kinds.items()
    }
    return Row(title, "M lines/s", runs)


def library_row(title, count, size):
    run = partial(messages_a_second, size=size)
    return Row(
        title,
        "M messages/s",
        {
            f"{OURS}, send": partial(run, "trio", count),
            f"{OURS}, batch calls": partial(run, "trio", count * 3, batches=True),
            f"{OURS}, aio send": partial(run, "aio", count),
            f"{OURS}, aio batch calls": partial(run, "aio", count * 3, batches=True),
            f"{OURS}, blocking send": partial(run, "blocking", count),
            f"{OURS}, blocking batch calls": partial(run, "blocking", count * 3, batches=True),
            ZMQ: partial(run, "zmq", count),
            WS: partial(run, "ws", count // 3),
        },
    )


def round_trip_row(title, size):
    kinds = INTERFACES | {"trio-websocket": "trio_ws", WS: "ws", ZMQ: "zmq"}
    return Row(title, "µs", {name: partial(round_trip, kind, size) for name, kind in kinds.items()})


def request_row(title, count, size, flying):
    peers = (
        {"pyzmq, REQ and REP": "zmq"}
        if flying == 1
        else {"pyzmq, asyncio DEALER and ROUTER": "dealer"}
    )
    kinds = INTERFACES | peers | {"nats-py": "nats"}
    runs = {
        name: partial(links.requests, kind, count, size, flying) for name, kind in kinds.items()
    }
    return Row(title, "µs" if flying == 1 else "k requests/s", runs)


def taking_row(title, count, size):
    def run(kind):
        ways = "iteration", "manual", "serve"
        return {way: links.taken_a_second(kind, way, count, size) for way in ways}

    return Row(title, "", {name: partial(run, kind) for name, kind in INTERFACES.items()})


def logging_row(title, count, size):
    kinds = {"LinkHandler": "link", "SocketHandler": "socket"}
    runs = {
        name: partial(links.records_a_second, kind, count, size) for name, kind in kinds.items()
    }
    return Row(title, "k records/s", runs)


def idle_row(title, count, **options):
    kinds = {OURS: "trio", WS: "ws"}
    return Row(
        title,
        "",
        {name: partial(idle_cost, kind, count, **options) for name, kind in kinds.items()},
    )


def ship_row(title, lines, *, more=None, **shape):
    """`lines` says how many each file has, for us and for any peer that gets fewer."""
    runs = {
        name: partial(shipping.lines_a_second, start, lines.get(name, lines[OURS]), **shape)
        for name, start in (SHIPPERS | (more or {})).items()
    }
    return Row(title, "", runs)


def tunnel_row(title, unit, measure, *arguments, direct=True):
    kinds = {OURS: tunnels.ours, "ssh -L, aes128-gcm": tunnels.ssh}
    if direct:
        kinds["no tunnel"] = tunnels.direct
    runs = {name: partial(measure, start, *arguments) for name, start in kinds.items()}
    return Row(title, unit, runs)


def store_row(title, unit, measure, *arguments, **options):
    stores = {"in memory": "memory", "--state": "disk", "--nats": "nats"}
    runs = {name: partial(measure, store, *arguments, **options) for name, store in stores.items()}
    return Row(title, unit, runs)


ROWS = {
    "lines": pipe_row(
        "64 B lines",
        64,
        megabytes=800,
        more={
            f"{OURS} --raw, TLS": (raw("--key", "KEY"), 400, "raw"),
            f"{OURS} --json": (ours("--json"), 128, "json"),
            f"{OURS}, from a plain peer": (pipes.plain_frames, 200, "text"),
            WS: (pipes.python_peer("ws", "websockets", "uvloop"), 16, "raw"),
            "nats-py": (pipes.nats, 16, "raw"),
            "mosquitto, QoS 1": (pipes.mosquitto, 4, "raw"),
        },
    ),
    "piped": pipe_row("64 B lines, with `cat` before and behind", 32, piped=True),
    "tenfold": pipe_row("64 B lines, 4 GB", 640, megabytes=4000),
    "short": pipe_row("10 B lines", 8, megabytes=200, size=10),
    "long": pipe_row("1 KiB lines", 400, megabytes=800, size=1024),
    "huge": pipe_row("1 MiB lines", 800, megabytes=800, size=1 << 20),
    "wide": pipe_row("64 B lines, five scripts mixed", 32, wide=pipes.MIXED),
    "russian": pipe_row("64 B lines, Russian", 32, wide=pipes.RUSSIAN),
    "far": Row(
        "64 B lines, 50 ms round trip",
        "M lines/s",
        {
            f"{OURS} --raw": partial(lines_a_second, raw(delay_ms=25), 300),
            f"{OURS} --raw, 64 MiB buffer": partial(
                lines_a_second, raw("--buffer-bytes", 64 << 20, delay_ms=25), 600
            ),
            SOCAT: partial(lines_a_second, partial(socat, delay_ms=25), 600),
        },
    ),
    "log": log_row("64 B lines of a log", 400),
    "log-thin": log_row("64 B lines of a log, at 1 MB/s", 12, rate=1_000_000),
    "all-on": Row(
        "64 B lines of a log through pipes, with `--state` at both ends",
        "M lines/s",
        {
            name: partial(lines_a_second, pipes.stored(*flags), 400, wide=pipes.LOG, piped=True)
            for name, flags in {
                f"{OURS} --raw": [],
                f"{OURS} --raw --compress, TLS": ["--compress", "--key", "KEY"],
            }.items()
        },
    ),
    "metered": Row(
        "an idle month under TLS",
        "MB",
        {f"{OURS} --metered": partial(fleet.idle_month, "--metered"), OURS: fleet.idle_month},
    ),
    "status": Row("`status` of 10,000 idle links", "", {OURS: fleet.status_of_ten_thousand}),
    "lone": Row(
        "one line at a time, pipe to pipe",
        "µs",
        {
            name: partial(pipes.line_latency, ends)
            for name, ends in {f"{OURS} --raw": raw(), SOCAT: socat, ZMQ: zmq}.items()
        },
    ),
    "ship": ship_row(
        "followed file to synced file, 64 B lines",
        {OURS: 8_000_000, RSYSLOG: 600_000, SYSLOG_NG: 300_000},
    ),
    "ship-long": ship_row(
        "followed file to synced file, 1 KiB lines",
        {OURS: 500_000, RSYSLOG: 200_000, SYSLOG_NG: 150_000},
        size=1024,
    ),
    "ship-many": ship_row(
        "1,000 followed files of 500 lines to one synced file",
        {OURS: 500},
        files=1000,
        more={f"{OURS}, to a file for each": partial(shippers.ours, apart=True)},
    ),
    "ship-lone": Row(
        "one line at a time, followed file to far file",
        "ms",
        {name: partial(shipping.line_latency, start) for name, start in SHIPPERS.items()},
    ),
    "spool": Row(
        "what a 1 GiB spool adds to start-up", "s", {OURS: shipping.start_up_with_a_spool}
    ),
    "follow-idle": Row(
        "following 1,000 idle files",
        "% of a core",
        {name: partial(shipping.idle_cost, SHIPPERS[name]) for name in (OURS, RSYSLOG)},
    ),
    "copy": Row(
        "a resumable, synced copy of 1 GB, with the start-up of both ends",
        "MB/s",
        {
            OURS: partial(copies.megabytes_a_second, copies.ours),
            "rsync --partial --fsync": partial(copies.megabytes_a_second, copies.rsync),
        },
    ),
    "tunnel": tunnel_row("a tunnel, one stream of 2 GB", "MB/s", tunnels.megabytes_a_second, 2000),
    "tunnel-far": tunnel_row(
        "a tunnel, one stream, 50 ms round trip",
        "MB/s",
        tunnels.megabytes_a_second,
        500,
        tunnels.FAR,
    ),
    "tunnel-echo": tunnel_row("a tunnel, 64 B round trip", "µs", tunnels.round_trip),
    "tunnel-connect": tunnel_row("a tunnel, connection and first reply", "", tunnels.connections),
    "tunnel-busy": tunnel_row(
        "a tunnel at 1 MB/s, 64 B round trip beside a bulk stream",
        "ms",
        tunnels.round_trip_beside_bulk,
        direct=False,  # the relay would give each of its two connections the whole rate
    ),
    "library": library_row("library, 64 B", 1_000_000, 64),
    "library-long": library_row("library, 16 KiB", 30_000, 16 << 10),
    "senders": Row(
        "100 senders at once, 64 B",
        "M messages/s",
        {
            f"{OURS}, send": partial(messages_a_second, "trio", 1_000_000, senders=100),
            f"{OURS}, batch calls": partial(
                messages_a_second, "trio", 5_000_000, senders=100, batches=True
            ),
            ZMQ: partial(messages_a_second, "zmq", 1_000_000, senders=100),
        },
    ),
    "round-trip": round_trip_row("library round trip, 64 B", 64),
    "round-trip-long": round_trip_row("library round trip, 16 KiB", 16 << 10),
    "request": request_row("one request at a time, 64 B", 6000, 64, 1),
    "request-long": request_row("one request at a time, 16 KiB", 5000, 16 << 10, 1),
    "requests": request_row("100 requests in flight, 64 B", 50_000, 64, 100),
    "requests-long": request_row("100 requests in flight, 16 KiB", 20_000, 16 << 10, 100),
    "taking": taking_row("taking 64 B messages, in M a second", 1_500_000, 64),
    "taking-long": taking_row("taking 16 KiB messages, in M a second", 50_000, 16 << 10),
    "logging": logging_row("log records of 64 B", 100_000, 64),
    "logging-long": logging_row("log records of 16 KiB", 20_000, 16 << 10),
    "room": Row(
        "a room of 100, 64 B",
        "M deliveries/s",
        {
            OURS: partial(deliveries_a_second, "trio", 20_000),
            WS: partial(deliveries_a_second, "ws", 3000),
        },
    ),
    "room-bulk": store_row(
        "a room of 100 that take batches, 64 B",
        "M deliveries/s",
        rooms.deliveries_a_second,
        600_000,
    ),
    "room-talk": store_row(
        "a room of 100, one confirmed line at a time",
        "M deliveries/s",
        rooms.deliveries_a_second,
        500,
        one_by_one=True,
    ),
    "room-fleet": store_row(
        "200 guests, each one confirmed line at a time", "lines/s", rooms.confirmations_a_second
    ),
    "nats": Row(
        "64 B lines through JetStream",
        "M lines/s",
        {
            f"{OURS}, two listeners": partial(lines_a_second, rooms.two_listeners, 400),
            "nats-py, a message for each line": partial(lines_a_second, rooms.nats_py, 8),
        },
    ),
    "nats-long": Row(
        "1 KiB lines through JetStream",
        "M lines/s",
        {
            f"{OURS}, two listeners": partial(lines_a_second, rooms.two_listeners, 400, size=1024),
            "nats-py, a message for each line": partial(
                lines_a_second, rooms.nats_py, 100, size=1024
            ),
        },
    ),
    "nats-library": Row(
        "batch calls through JetStream, in M a second",
        "",
        {
            name: lambda kind=kind: {
                "of 64 B": rooms.messages_a_second(kind, 2_000_000, 64),
                "of 16 KiB": rooms.messages_a_second(kind, 15_000, 16 << 10),
            }
            for name, kind in INTERFACES.items()
        },
    ),
    "nats-lone": Row(
        "one line at a time through JetStream",
        "µs",
        {f"{OURS}, two listeners": partial(pipes.line_latency, rooms.two_listeners)},
    ),
    "nats-cpu": Row(
        "two listeners of one room, at 50 lines a second",
        "",
        {
            f"{near} members near, {far} far": partial(rooms.cpu_by_members, near, far)
            for near, far in ((10, 10), (10, 200))
        },
    ),
    "idle": idle_row("5,000 idle links", 5000),
    "idle-tls": idle_row("2,000 idle links, TLS", 2000, tls=True),
    "crowd": Row("10,000 links", "", {OURS: links.ten_thousand}),
    "memory": Row(
        "2 GB waiting on stdin",
        "",
        {
            f"{OURS}, 64 B lines": partial(pipes.memory_behind_a_blocked_stdout, "x" * 63),
            f"{OURS}, no line ends": partial(pipes.memory_behind_a_blocked_stdout, ""),
        },
    ),
    "reset": Row(
        "data again after a reset, beyond the backoff",
        "ms",
        {f"{OURS} --fast-redial": pipes.recovery_beyond_the_backoff},
    ),
    "death": Row("`timed out` after the deadline", "ms", {OURS: clocks.death_after_the_deadline}),
    "ticks": Row(
        "lateness",
        "µs",
        {
            "ticks": partial(clocks.lateness, True),
            "trio.sleep_until": partial(clocks.lateness, False),
        },
    ),
    "scheduler": Row(
        "100,000 deadlines",
        "s of CPU",
        {
            "Scheduler": partial(clocks.many_deadlines, True),
            "a task for each": partial(clocks.many_deadlines, False),
        },
    ),
    "start": Row(
        "start-up",
        "ms",
        {OURS: partial(clocks.start_up, True), "import trio": partial(clocks.start_up, False)},
    ),
}
