"""What an operator can see, and the signals for that."""

import base64
import datetime
import json
import shutil
import signal
import subprocess
import urllib.request

import wire
from processes import QUICK, address_of


def test_json(listen, connect, plain):
    a = listen("--json", *QUICK)
    plain(a.address, "P\x1b").send(wire.msg('"é\u202e\n') + wire.msg(b"\xff"))
    b = connect(a.address, "--json", *QUICK)
    a.says("base64")
    b.says("linked")
    assert a.stop() == 0
    b.says("reconnecting")
    assert a.out.isascii()
    ours, theirs = ([json.loads(line) for line in each.out.splitlines()] for each in (a, b))
    text, binary = (event for event in ours if event["event"] == "message")
    assert (text["peer"], text["text"]) == ("P\x1b", '"é\u202e\n')
    assert base64.b64decode(binary["base64"]) == b"\xff"
    assert (ours[0]["event"], ours[-1]["event"]) == ("listening", "shutting_down")
    assert [event["event"] for event in theirs[:4]] == [
        "connecting",
        "linked",
        "timed_out",
        "reconnecting",
    ]
    assert datetime.datetime.fromisoformat(ours[0]["wall"]).tzinfo is datetime.UTC
    assert ours[0]["mono"] < ours[-1]["mono"]


def test_metrics_and_the_frame_trace(listen, connect):
    a = listen("--metrics", "127.0.0.1:0", "-v")
    url = a.says(r"http://\S+")
    connect(a.address, "--message", "hi")
    a.says("message from B")
    a.says("< JOIN")
    a.says("> JOIN")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        page = response.read()
    assert b"\nchatterd_links 1.0\n" in page
    assert b"\nchatterd_messages_received_total 1.0\n" in page
    assert b"{" not in page
    if shutil.which("promtool"):
        subprocess.run(["promtool", "check", "metrics"], input=page, check=True)


def test_sigusr2_ends_a_backoff_wait(connect, nobody):
    b = connect(nobody, "--backoff-ms", 600_000, "--max-backoff-ms", 600_000)
    b.says("reconnecting")
    b.process.send_signal(signal.SIGUSR2)
    b.says("reconnecting", 2)


def test_the_user_signals_do_not_end_a_stream(listen, connect, server):
    a = listen("--expose", f"x={address_of(server)}")
    b = connect(a.address, "--stdio", "x", stdin=subprocess.PIPE, env={"CHATTERD_RAW": "1"})
    with server.accept()[0] as far:
        for number in (signal.SIGUSR2, signal.SIGUSR1):
            b.process.send_signal(number)
        b.says("links=1")
        b.process.stdin.write(b"!")
        assert far.recv(1) == b"!"
