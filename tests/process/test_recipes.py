"""Every recipe in the docs, run by a shell. Only hosts, ports and system paths are changed."""

import contextlib
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from examples import RECIPES
from nats_servers import SERVER, needs_nats, start_servers
from processes import PATIENCE, dial, eventually, free_ports, needs

USED = set()


def recipe(name):
    USED.add(name)
    return pytest.mark.parametrize("shell", [name], indirect=True)


class Shell:
    """Runs a recipe's commands, by their number, in a folder that stands for every host."""

    def __init__(self, text, folder, cleanup):
        self.folder = folder
        self._cleanup = cleanup
        self._text = re.sub(r"\\\n *|#.*| &$", "", text, flags=re.M)
        names = ("9000", "9001", "9464", "4222", "2222", "5432", "22")
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.change(r"\b(host-[ab]|0\.0\.0\.0)\b", "127.0.0.1")
        self.change(r"(?<=[ '=])/(?=var/|srv/)", "")
        (commands := folder / "bin").mkdir()
        path = [
            commands,
            Path(sys.executable).parent,
            os.environ["PATH"],
            Path(SERVER or "").parent,
        ]
        self.env = os.environ | {"PATH": ":".join(map(str, path)), "TERM": "xterm"}

    def change(self, pattern, text):
        self._text = re.sub(pattern, text, self._text)

    def start(self, number, **streams):
        command = [line for line in self._text.splitlines() if line.strip()][number]
        command = re.sub(r"(?<=[: ])\d+\b", lambda n: str(self.ports.get(n[0], n[0])), command)
        with (self.folder / f"{number}.log").open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | streams
            process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", command],
                cwd=self.folder,
                env=self.env,
                start_new_session=True,
                **streams,
            )
        self._cleanup.enter_context(process)
        self._cleanup.callback(self.stop, process)
        return process

    @staticmethod
    def stop(process):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def run(self, *numbers, **streams):
        for number in numbers:
            assert self.start(number, **streams).wait(PATIENCE) == 0, self.read(f"{number}.log")

    def make_key(self, *options):
        command = ["chatterd-trio", "keygen", *options]
        subprocess.run(command, cwd=self.folder, env=self.env, check=True, capture_output=True)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def read(self, name):
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def sees(self, name, text):
        logs = self.folder.glob("*.log")
        eventually(lambda: text in self.read(name), lambda: [each.read_text() for each in logs])

    def on_a_terminal(self, number):
        ours, theirs = pty.openpty()
        self._cleanup.callback(os.close, ours)
        termios.tcsetwinsize(theirs, (24, 80))
        with (self.folder / f"{number}.screen").open("wb") as screen:
            copier = subprocess.Popen(["cat"], stdin=ours, stdout=screen, stderr=subprocess.DEVNULL)
        self._cleanup.enter_context(copier)
        self._cleanup.callback(copier.kill)
        self.start(number, stdin=theirs, stdout=theirs)
        os.close(theirs)
        return ours

    def chat(self, listener, member):
        self.on_a_terminal(listener)
        keyboard = self.on_a_terminal(member)
        self.sees(f"{member}.screen", "linked")
        os.write(keyboard, b"lunch?\r")
        self.sees(f"{listener}.screen", "lunch?")

    def greeting_at(self, port):
        with dial(f"127.0.0.1:{self.ports[port]}") as client:
            return client.recv(4)


@pytest.fixture
def shell(request, tmp_path, cleanup):
    shell = Shell(RECIPES[request.param], tmp_path, cleanup)
    shell.write("in", "all of it\n")
    shell.write("var/log/app/a.log", "a line\n")
    if request.param == "readme_1" or " keygen " not in RECIPES[request.param]:
        shell.make_key("link.pem")
    if request.param == "readme_1":
        shell.env["CHATTERD_KEY"] = "link.pem"
    return shell


def test_each_recipe_has_a_test():
    assert set(RECIPES) == USED


@pytest.mark.parametrize("first", [0, 2, pytest.param(4, marks=needs("sshd")), 6])
@recipe("readme_1")
def test_the_four_jobs(shell, first, request):
    if first == 6:
        return shell.chat(6, 7)
    if first == 4:
        shell.ports["22"] = request.getfixturevalue("sshd").port
    listener, connector = shell.start(first), shell.start(first + 1)
    if first == 0:
        assert (listener.wait(PATIENCE), connector.wait(PATIENCE)) == (0, 0)
        assert shell.read("out") == shell.read("in")
    elif first == 2:
        shell.sees("logs/B/a.log", "a line\n")
    else:
        shell.sees("5.log", "linked")
        assert shell.greeting_at("2222") == b"SSH-"


@recipe("pipes_1")
def test_a_folder(shell):
    shell.write("photos/cat", "meow")
    (shell.folder / "backup").mkdir()
    shell.run(0)
    listener = shell.start(1)
    shell.run(2)
    assert (listener.wait(PATIENCE), shell.read("backup/photos/cat")) == (0, "meow")


@recipe("pipes_2")
def test_a_download(shell):
    listener = shell.start(0)
    shell.run(1)
    assert (listener.wait(PATIENCE), shell.read("out")) == (0, shell.read("in"))


@recipe("pipes_3")
def test_a_copy_that_resumes(shell):
    for _ in ("the first time", "and again"):
        listener = shell.start(0)
        shell.run(1)
        assert (listener.wait(PATIENCE), shell.read("out")) == (0, shell.read("in"))


@recipe("shipping_1")
def test_shipping(shell):
    shell.run(0)
    shell.start(1)
    shell.start(2)
    shell.sees("srv/logs/web1/a.log", "a line\n")


@needs("sshd", "ssh")
@recipe("tunnels_1")
def test_ssh_and_a_database(shell, sshd):
    shell.ports["22"] = sshd.port
    shell.change("/run/postgresql/[.\\w]+", "127.0.0.1:22")
    shell.write("bin/ssh", f'#!/bin/sh\nexec {shutil.which("ssh")} -F {sshd.config} "$@"\n')
    (shell.folder / "bin/ssh").chmod(0o755)
    shell.write("script", "echo $((6 * 7))\n")
    shell.run(0)
    shell.start(1)
    shell.start(2)
    with (shell.folder / "script").open() as script:
        shell.run(3, stdin=script)
    shell.sees("3.log", "42\n")
    shell.sees("2.log", "linked")
    assert shell.greeting_at("5432") == b"SSH-"


@recipe("chat_1")
def test_a_chat(shell):
    shell.run(0)
    shell.chat(1, 2)


@recipe("fleet_1")
def test_a_fleet(shell):
    shell.run(0, 1, 2, 3)
    shell.start(4)
    shell.start(5)
    shell.sees("logs/dev1/a.log", "a line\n")
    shell.run(6, 7)
    shell.sees("6.log", "1 linked")
    shell.sees("5.log", "reboot\n")


@needs_nats
@recipe("nats_1")
def test_two_listeners(shell):
    for number in range(4):
        shell.start(number)
    shell.run(4)
    shell.sees("heard", "hello\n")


@needs_nats
@recipe("nats_2")
def test_collectors(shell, cleanup):
    for number, server in enumerate(start_servers(shell.folder, cleanup, 3), 1):
        shell.change(f"nats://n{number}:4222", server.url)
    shell.make_key("fleet.pem", "--authority")
    for name in ("hub", "dev1", "store1"):
        shell.make_key(f"{name}.pem", "--name", name, "--signed-by", "fleet.pem")
    shell.start(0)
    shell.start(1)
    shell.sees("1.log", "present in the room")
    shell.start(2)
    shell.sees("logs/dev1/a.log", "a line\n")
