"""The screen, the progress line and job control, in a real pseudo-terminal."""

import codecs
import contextlib
import fcntl
import os
import re
import select
import shlex
import signal
import struct
import subprocess
import termios

import pyte
import pytest

import wire
from processes import COMMAND, PATIENCE, QUICK, eventually, run


class Terminal:
    def __init__(self, command, env, encoding="utf-8", **streams):
        self._encoding = encoding
        self._master, self._slave = os.openpty()
        self.screen = pyte.Screen(80, 24)
        self._stream = pyte.Stream(self.screen)
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self.output = b""
        self.resize(80, 24)
        self.modes_before = termios.tcgetattr(self._slave)
        self.process = subprocess.Popen(
            ["setsid", *["--ctty"] * ("stdin" not in streams), *map(str, command)],
            env=os.environ | {"TERM": "xterm", "NO_COLOR": ""} | env,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self._slave) | streams,
        )

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._master, keys.encode(self._encoding))

    def text(self):
        while select.select([self._master], [], [], 0)[0]:
            self.output += (data := os.read(self._master, 1 << 16))
            self._stream.feed(self._decoder.decode(data))
        rows = (
            [row[x].data for x in range(self.screen.columns)]
            for _, row in sorted(self.screen.buffer.items())
        )
        return "\n".join(map("".join, rows))

    def shows(self, pattern):
        return eventually(lambda: re.search(pattern, self.text()), self.text)

    def writes(self, text):
        """For text that pyte cannot show: it drops the rest of a run at some marks."""
        eventually(lambda: self.text() and text.encode() in self.output, self.text)

    def has_job_in_foreground(self):
        return os.tcgetpgrp(self._master) != self.process.pid

    def exits_restored(self):
        eventually(lambda: self.text() is None or self.process.poll() is not None)
        self.text()
        assert termios.tcgetattr(self._slave) == self.modes_before
        assert self.output.count(b"\x1b[?1049h") == self.output.count(b"\x1b[?1049l")
        assert b"Traceback" not in self.output
        return self.process.returncode

    def close(self):
        os.close(self._master)
        os.close(self._slave)
        self.process.send_signal(signal.SIGHUP)  # which a shell passes on to its jobs
        self.process.wait(PATIENCE)


@pytest.fixture
def terminal(cleanup):
    def open_terminal(*command, env=None, **streams):
        return cleanup.enter_context(contextlib.closing(Terminal(command, env or {}, **streams)))

    return open_terminal


@pytest.fixture
def chat(terminal):
    def chat(address, **options):
        return terminal(
            *COMMAND, "connect", "--name", "B", "--peer", f"A@{address}", "--ui", *QUICK, **options
        )

    return chat


def test_a_chat_through_an_outage(listen, chat, plain):
    a = listen("--relay", *QUICK)
    b = chat(a.address)
    b.shows(r"[█░]{10} \d+\.\d ms")
    b.type("half typ")
    plain(a.address).send(wire.msg("日本語 \x1b[2J"))
    b.shows(r"P: 日本語 \\x1b\[2J")
    b.shows(r"(?s)In the room.*│P.*> half typ")
    b.type("ed\r")
    b.shows("✓ B: half typed")
    a.process.kill()
    b.shows(r"NO LINK, next dial in \d\.\ds")
    b.type("\x1b[A again\r")
    b.shows("… B: half typed again")
    again = listen(*QUICK, addr=a.address)
    b.shows("✓ B: half typed again")
    b.type("/evry 1s oops\r/in 100ms later\r//slash\r")
    b.shows("/evry is not a command; did you")
    again.says("from B: later")
    b.type("\x1b[200~/quit\r\x1b[201~\r")
    again.says("from B: /quit")
    b.resize(50, 12)
    b.shows(r"\n─{50}\n>")
    b.type("/quit\r")
    assert b.exits_restored() == 0
    again.says("finished")
    assert sorted(re.findall("from B: (.*)", again.out)) == [
        "/quit",
        "/slash",
        "half typed again",
        "later",
    ]


def test_mentions_actions_completion_and_a_pasted_block(listen, chat, plain):
    a = listen("--relay", *QUICK)
    b = chat(a.address)
    b.shows("linked with A")
    petra = plain(a.address, "Petra")
    petra.send(wire.msg("/me waves"))
    b.shows("· Petra waves")
    assert b"\a" not in b.output
    petra.send(wire.msg("look, B!"))
    b.shows("Petra: look, B!")
    b.writes("\a")
    marked = [c.data for row in b.screen.buffer.values() for c in row.values() if c.bg == "brown"]
    assert "".join(marked).strip() == "look, B!"
    b.type("/m\tgreets p\t\r")
    b.shows("✓ · B greets Petra")
    b.type("\x1b[200~if x:\r\tgo\r\rend\r\x1b[201~")
    b.shows("> if x:↵ go↵↵end↵")
    assert "if x" not in a.out
    b.type("\r")
    a.says("from B: end")
    assert re.findall("from B: (.*)", a.out) == ["/me greets Petra ", "if x:", "\tgo", "", "end"]


def test_members_with_one_name_are_told_apart(listen, chat, plain, connect):
    a = listen("--relay", *QUICK)
    b = chat(a.address)
    b.shows("linked with A")
    twins = [plain(a.address, "P"), plain(a.address, "P")]
    for twin in twins:
        twin.send(wire.frame(wire.PING))
    b.shows(r"│P \(2\)")
    for number, twin in enumerate(twins * 2):
        twin.send(wire.msg(f"line {number}"))
    connect(a.address, "--message", "line 4", *QUICK)  # which is named B, as we are
    tags = [b.shows(rf"([PB]#\w+): line {number}")[1] for number in range(5)]
    assert tags[:2] == tags[2:4]
    assert len(set(tags)) == 3


def test_history_is_shown_in_each_form(listen, chat, plain, connect):
    a = listen("--relay", *QUICK)
    plain(a.address).send(wire.msg("first") + wire.msg("B, you were not here"))
    a.says("not here")
    b = chat(a.address)
    b.shows(r"(?s)P: first.*P: B, you were not here")
    text = connect(a.address, "--name", "C", "--history", 1)
    text.says(r"chatterd: \d{4}-\S+Z C message from P: B, you")
    connect(a.address, "--name", "D", "--history", 2, "--json").says(r'"said_at": "\S+Z".*"first"')
    assert ("first" in text.out, b"\a" in b.output) == (False, False)
    connect(listen("--relay", "--no-history").address, "--history", 1).says("A gives no history")


def test_typing_goes_on_under_a_flood_and_without_colour(listen, chat, cleanup):
    flood = cleanup.enter_context(subprocess.Popen(["yes", "flood"], stdout=subprocess.PIPE))
    cleanup.callback(flood.kill)
    a = listen(stdin=flood.stdout)
    b = chat(a.address, env={"NO_COLOR": "1"})
    b.shows("A: flood")
    b.type("I can still type\r")
    a.says("I can still type")
    assert {cell.fg for row in b.screen.buffer.values() for cell in row.values()} == {"default"}
    b.type("\x03")
    assert b.exits_restored() == 0


def test_burmese_wraps_at_any_width(listen, chat, plain):
    a = listen("--relay", *QUICK)
    b = chat(a.address)
    b.shows("linked with A")
    burmese = "မင်္ဂလာပါခင်ဗျားနေကောင်းလားကျေးဇူးတင်ပါတယ်" * 3
    peer = plain(a.address, burmese[:80])
    for shift in range(8):
        peer.send(wire.msg(f"{'x' * shift}{burmese} end{shift}"))
        b.writes(f"end{shift}")
    b.type(f"{burmese} typed\r")
    a.says(f"{burmese} typed")
    b.type("/quit\r")
    assert b.exits_restored() == 0


def test_a_latin_1_terminal_gets_latin_1(listen, chat):
    a = listen("--message", "café 日 \u06db", *QUICK)  # in UTF-8, the last ends in a CSI
    b = chat(a.address, env={"PYTHONIOENCODING": "latin-1"}, encoding="latin-1")
    b.shows(r"A: café \\u65e5 \\u06db")
    b.type("déjà vu\r")
    b.shows(r"\+ B: déjà vu")
    a.says("from B: déjà vu")
    b.type("/quit\r")
    assert b.exits_restored() == 0


def test_the_terminal_is_restored_before_an_error_is_shown(chat, nobody):
    b = chat(nobody)
    b.shows("NO LINK")
    b.type("lost\r")
    b.shows("1 waiting")
    b.process.send_signal(signal.SIGTERM)
    assert b.exits_restored() == 1
    assert b.output.index(b"\x1b[?1049l") < b.output.index(b"chatterd: error: 1 line unconfirmed")


def test_the_screen_needs_a_terminal():
    result = run("listen", "--name", "A", "--addr", "127.0.0.1:0", "--ui")
    assert (result.returncode, result.stdout) == (1, "")
    assert "needs a terminal" in result.stderr


def test_progress_shows_on_a_terminal(terminal, listen, feed):
    a = listen("--raw", stdout=subprocess.PIPE)
    arguments = ["connect", "--name", "B", "--peer", f"A@{a.address}", "--exit-on-eof"]
    terminal(*COMMAND, *arguments, stdin=feed(b"line\n" * 99_999)).shows(
        r"B confirmed, .*B/s, linked"
    )


def test_a_background_job_runs_on_and_reads_its_terminal_only_in_the_foreground(terminal, connect):
    shell = terminal("bash", "--norc", "-i", env={"HISTFILE": ""})
    shell.type(shlex.join([*COMMAND, "listen", "--name", "A", "--addr", "127.0.0.1:0"]) + " &\r")
    b = connect(shell.shows(r"listening on (\S+)")[1], *QUICK, stdin=subprocess.PIPE)
    shell.type("echo for the $((1+1))nd process\r")
    shell.shows("for the 2nd process")
    b.process.stdin.write(b"still running\n")
    shell.shows("from B: still running")
    shell.type("fg\r")
    # While the shell's line editor has the terminal, Enter stays a CR and ends no line.
    eventually(shell.has_job_in_foreground, shell.text)
    shell.type("in the foreground\r")
    b.says("from A: in the foreground")
    assert b.out.count("message from") == 1
