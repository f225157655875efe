"""A room on real NATS servers."""

import asyncio
import base64
import functools
import json
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from chatterd_trio import Nats, aio, blocking
from keys import Authority
from nats_servers import needs_nats, operator_mode, start_servers
from processes import METRICS, RELAY, address_of, eventually, fetch, run

pytestmark = needs_nats

PIPE, DEVNULL = subprocess.PIPE, subprocess.DEVNULL
ROOMS = Path(__file__).parent / "rooms"
PATIENT = 90  # a cluster takes many seconds to elect a leader
EAGER = ["--fast-redial", "--backoff-ms", "20", "--raw"]


@pytest.fixture
def servers(tmp_path, cleanup):
    return functools.partial(start_servers, tmp_path, cleanup)


@pytest.fixture
def room(listen):
    return lambda url, *options, **more: listen("--relay", "--nats", url, "--raw", *options, **more)


def lines(prefix, count, start=0):
    return b"".join(b"%s %d\n" % (prefix, number) for number in range(start, start + count))


def refusal(url, *options):
    result = run(
        "listen", "--name", "A", "--addr", "127.0.0.1:0", "--relay", "--nats", url, *options
    )
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout, "s3cret" in line) == (1, "", False)
    return line


def wait_for(daemon, data, patience=PATIENT):
    eventually(lambda: daemon.out_path.stat().st_size >= len(data), lambda: daemon.err, patience)
    assert daemon.out_path.read_bytes() == data


def hearer(connect, address, name="hearer"):
    daemon = connect(address, "--name", name, *EAGER)
    daemon.says("present in the room")
    return daemon


@pytest.mark.parametrize("max_payload", [1024, 1 << 20])
def test_any_bytes_cross_two_listeners(servers, room, connect, feed, max_payload):
    [server] = servers(settings=f"max_payload: {max_payload}")
    one, two = room(server.url), room(server.url)
    far = hearer(connect, two.address)
    noise = random.Random(1).randbytes(3 * max_payload)
    data = lines(b"x", 20_000) + noise + b"\r\n" + noise.replace(b"\n", b"") + b"\n\nlast"
    assert connect(one.address, "--raw", "--exit-on-eof", stdin=feed(data)).wait() == 0
    for daemon in (far, one, two):
        wait_for(daemon, data)
    assert (one.stop(), two.stop()) == (0, 0)


def test_three_servers_and_three_listeners_lose_one_of_each_in_mid_stream(servers, room, connect):
    cluster = servers(3)
    urls = [each.url for each in cluster]
    listeners = [room(",".join(urls[n:] + urls[:n]), "--nats-replicas", 3) for n in range(3)]
    addresses = [each.address for each in listeners]
    turns = [",".join(addresses[n:] + addresses[:n]) for n in range(3)]
    hearers = [hearer(connect, turn, f"hearer{n}") for n, turn in enumerate(turns)]
    speakers = [
        connect(turn, "--name", f"s{n}", "--exit-on-eof", "--guest", *EAGER, stdin=PIPE)
        for n, turn in enumerate(turns)
    ]

    def speak():
        for start in range(0, 60_000, 100):
            for number, speaker in enumerate(speakers):
                speaker.process.stdin.write(lines(b"s%d" % number, 100, start))
            time.sleep(0.005)
        for speaker in speakers:
            speaker.process.stdin.close()

    (thread := threading.Thread(target=speak, daemon=True)).start()
    hearers[0].says("s0 5000$")
    leader = cluster[0].ask("STREAM.INFO.CHATTERD_LOG_default")["cluster"]["leader"]
    listeners[0].process.kill()
    hearers[0].says("s0 15000$")
    next(each for each in cluster if leader == f"n{each.port}").kill()
    thread.join()
    assert [each.process.wait(PATIENT) for each in speakers] == [0, 0, 0]
    size = 3 * len(lines(b"s0", 60_000))
    eventually(lambda: listeners[1].out_path.stat().st_size >= size, patience=PATIENT)
    order = listeners[1].out_path.read_bytes()
    for daemon in (*hearers, listeners[2]):
        wait_for(daemon, order)
    for name in (b"s0", b"s1", b"s2"):
        own = [line for line in order.splitlines(True) if line.startswith(name)]
        assert b"".join(own) == lines(name, 60_000)


def test_a_listener_that_was_paused_adds_nothing(servers, room, connect):
    [server] = servers()
    one, two = room(server.url), room(server.url)
    both = f"{one.address},{two.address}"
    speaker = connect(both, "--raw", "--timeout-ms", "1s", stdin=PIPE)
    speaker.process.stdin.write(lines(b"x", 10))
    wait_for(two, lines(b"x", 10))
    one.process.send_signal(signal.SIGSTOP)
    speaker.process.stdin.write(lines(b"x", 10, 10))
    wait_for(two, lines(b"x", 20))
    one.process.send_signal(signal.SIGCONT)
    wait_for(one, lines(b"x", 20))
    speaker.process.stdin.write(lines(b"x", 10, 20))
    for daemon in (one, two):
        wait_for(daemon, lines(b"x", 30))


def test_an_outage_fails_the_health_check_and_loses_nothing(servers, room, connect):
    [server] = servers()
    one = room(server.url, *METRICS)
    far, speaker = hearer(connect, one.address), connect(one.address, "--raw", stdin=PIPE)
    speaker.process.stdin.write(lines(b"x", 10))
    wait_for(far, lines(b"x", 10))
    server.kill()
    one.says("cannot reach the room for now")
    speaker.process.stdin.write(lines(b"x", 10, 10))
    status, text = fetch(one, "/healthz")
    assert (status, text.startswith("cannot reach the room: NATS at 127.0.0.1")) == (503, True)
    server.start()
    wait_for(far, lines(b"x", 20))
    one.says("the room is reached again")
    assert (fetch(one, "/healthz")[0], "timed out" in far.err) == (200, False)


def test_a_collector_has_each_line_once_through_kills(servers, room, connect, tmp_path):
    [server] = servers()
    listeners = [room(server.url), room(server.url)]
    both = ",".join(each.address for each in listeners)
    log, copy = tmp_path / "app.log", tmp_path / "logs/dev/app.log"
    output = ["--state", tmp_path / "c", "--output", tmp_path / "logs/{peer}/{source}"]
    collect = functools.partial(connect, both, "--name", "collector", *EAGER, *output)
    (collector := collect()).says("present in the room")
    connect(both, "--name", "dev", "--guest", *EAGER, "--state", tmp_path / "d", "--follow", log)

    def ship(start):
        with log.open("ab") as file:
            file.write(lines(b"x", 1000, start))
        eventually(lambda: copy.exists() and copy.stat().st_size >= log.stat().st_size)

    ship(0)
    for process in (collector.process, listeners[0].process):
        process.kill()
        process.wait()
    collect()
    ship(1000)
    assert copy.read_bytes() == lines(b"x", 2000)


def test_a_slow_path_to_nats_is_no_outage(servers, room, connect, feed, cleanup):
    [server] = servers()
    command = [sys.executable, RELAY, str(server.port), "--rate", "200000"]
    relay = cleanup.enter_context(subprocess.Popen(command, stdout=PIPE))
    cleanup.callback(relay.kill)
    slow = room(f"nats://127.0.0.1:{int(relay.stdout.readline())}", "--timeout-ms", "2s")
    slow.says("listening")
    data = lines(b"x", 150_000)
    assert connect(room(server.url).address, "--raw", "--exit-on-eof", stdin=feed(data)).wait() == 0
    assert connect(slow.address, "--guest", "--exit-on-eof", stdin=feed(b"back\n")).wait() == 0
    wait_for(slow, data + b"back\n")
    assert "cannot reach" not in slow.err


@pytest.mark.parametrize("sample", sorted(ROOMS.iterdir()), ids=lambda path: path.name)
def test_the_rooms_of_each_format_open_whole(servers, room, connect, sample):
    """Each has both streams, with a member that is away and owed all but the first line."""
    [server] = servers()
    for stream in json.loads(sample.read_text()):
        assert "error" not in server.ask(
            f"STREAM.CREATE.{stream['config']['name']}", stream["config"]
        )
        for subject, data in stream["messages"]:
            server.request(subject, base64.b64decode(data))
    member = connect(room(server.url).address, "--name", "away", "--json", "--history", 9)
    member.says("the last")
    events = map(json.loads, member.out.splitlines())
    assert [
        (e["sender"], e.get("source"), e["text"], "said_at" in e) for e in events if "text" in e
    ] == [
        ("hub", None, "heard", True),
        ("dev", None, "two\nlines", False),
        ("dev", "app.log", "é" * 600, False),
        ("hub", None, "the last", False),
    ]


def test_a_deleted_stream_is_an_error(servers, room):
    [server] = servers()
    one = room(server.url, "--room", "ops")
    one.says("listening")
    assert server.ask("STREAM.DELETE.CHATTERD_LOG_ops")["success"]
    assert one.wait() == 1
    assert one.err.endswith("the stream CHATTERD_LOG_ops has been deleted\n")


def test_the_streams_are_bounded_and_rooms_are_apart(servers, room, connect, feed):
    [server] = servers()
    ops, other = room(server.url, "--room", "ops", "--spool-bytes", "2M"), room(server.url)
    data = lines(b"x", 1_000_000)
    assert connect(ops.address, "--raw", "--exit-on-eof", stdin=feed(data)).wait() == 0
    wait_for(ops, data)
    state = server.ask("STREAM.INFO.CHATTERD_LOG_ops")["state"]
    assert (1 << 20 < state["bytes"] <= 2 << 20, other.out) == (True, "")
    assert "with 1 replicas, not 3" in refusal(server.url, "--room", "ops", "--nats-replicas", 3)


def test_what_is_no_place_for_a_room_is_an_error(servers):
    [server] = servers(has_jetstream=False)
    assert refusal(server.url).endswith("it has no JetStream: start nats-server with -js")
    server.kill()
    [server] = servers()
    assert "replicas > 1 not supported" in refusal(server.url, "--nats-replicas", 3)
    assert "insufficient storage" in refusal(server.url, "--spool-bytes", "1000000G")
    assert "CHATTERD_LOG_default" not in server.ask("STREAM.NAMES")["streams"]
    server.ask("STREAM.CREATE.CHATTERD_LOG_taken", {"name": "CHATTERD_LOG_taken"})
    assert "is not a room's" in refusal(server.url, "--room", "taken")
    assert refusal(server.url.replace("nats:", "tls:")).endswith("it does not offer TLS")


@pytest.mark.parametrize(
    ("login", "settings"),
    [("me:s3cret%2C@", 'user: me, password: "s3cret,"'), ("s3cret@", "token: s3cret")],
)
def test_a_password_or_a_token(servers, room, login, settings):
    [server] = servers(settings=f"authorization {{ {settings} }}")
    url = server.url.replace("//", f"//{login}")
    room(url).says("listening")
    for wrong in (server.url, url.replace("s3cret", "s3cret2")):
        assert refusal(wrong).endswith("it has refused our credentials")


def test_the_documented_permissions_are_enough_and_needed(servers, room, connect, feed):
    allowed = (
        'publish: ["chatterd.ops.>", "$JS.API.>"], subscribe: ["chatterd.ops.words.*", "_INBOX.>"]'
    )
    user = f"{{ user: me, password: s3cret, permissions: {{ {allowed} }} }}"
    [server] = servers(settings=f"authorization {{ users: [{user}] }}")
    url = server.url.replace("//", "//me:s3cret@")
    assert (
        connect(room(url, "--room", "ops").address, "--exit-on-eof", stdin=feed(b"x")).wait() == 0
    )
    assert "allowed to publish on chatterd.default.>" in refusal(url)


def test_a_signal_ends_the_wait_for_a_server(room, server):
    daemon = room(f"nats://{address_of(server)}")
    with server.accept()[0]:
        daemon.process.send_signal(signal.SIGINT)
        assert daemon.wait() == 130


def test_many_speakers_with_large_last_entries_move(servers, room):
    [server] = servers()
    one, two = room(server.url, stdout=DEVNULL), room(server.url, stdout=DEVNULL)
    options = {"guest": True, "fast_redial": True}

    async def speak(number, has_spoken, has_moved):
        async with aio.connect(
            f"A@{one.address},{two.address}", name=str(number), **options
        ) as link:
            await link.send(bytes(900_000))
            await link.flush()
            await has_spoken.wait()
            await link.send("more")
            await has_moved.wait()
            await link.flush()

    async def main():
        has_spoken, has_moved = asyncio.Barrier(121), asyncio.Barrier(121)
        async with asyncio.timeout(PATIENT), asyncio.TaskGroup() as group:
            for number in range(120):
                group.create_task(speak(number, has_spoken, has_moved))
            while has_spoken.n_waiting < 120:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            one.process.kill()
            await has_spoken.wait()
            await has_moved.wait()

    asyncio.run(main())
    assert "cannot reach" not in two.err


def test_a_creds_file(servers, room, tmp_path):
    (settings, text), creds = operator_mode(), tmp_path / "user.creds"
    [server] = servers(settings=settings)
    creds.write_text("\ufeff" + text, newline="\r\n")
    room(server.url, "--nats-creds", creds).says("listening")
    creds.write_text(operator_mode()[1])
    assert refusal(server.url, "--nats-creds", creds).endswith("it has refused our credentials")
    creds.write_text(text[:-60])
    assert refusal(server.url, "--nats-creds", creds).endswith("it is not a .creds file")


def test_tls_both_ways(servers, room, tmp_path):
    authority = Authority(tmp_path)
    theirs, ours = authority.issue("localhost"), authority.issue("me")
    files = ", ".join(f'{kind}_file: "{path}"' for kind, path in theirs.items())
    [server] = servers(settings=f"tls {{ {files}, verify: true }}")
    url, flags = f"tls://localhost:{server.port}", [f"--nats-{k}={v}" for k, v in ours.items()]
    room(url, *flags).says("listening")
    assert "TLS failed" in refusal(url)
    assert "mismatch" in refusal(server.url, *flags)
    assert "TLS failed" in refusal(url, flags[-1])


def test_a_room_in_threads_and_in_asyncio(servers):
    [server] = servers()

    async def speak():
        async with aio.listen("127.0.0.1:0", name="two", relay=True, nats=server.url) as two:
            await two.send("hello")

    with blocking.listen("127.0.0.1:0", name="one", relay=True, nats=Nats(server.url)) as one:
        asyncio.run(speak())
        message = next(iter(one.messages()))
    assert (message.sender, message.text) == ("two", "hello")
