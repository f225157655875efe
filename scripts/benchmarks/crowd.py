"""Thousands of chatterd-trio connectors, played on bare sockets so that one core can carry them.

Each does the full handshake and beats once a second, at its own moment. It prints a line when all
are linked. SIGUSR1 resets every connection and redials at once, and SIGUSR2 prints how many
the listener has closed, and the longest silence on any that it had answered.
"""

import contextlib
import math
import os
import resource
import select
import signal
import socket
import ssl
import struct
import sys
import time

from chatterd_trio.wire import frames
from chatterd_trio.wire.control import NO_SECRET, Greeting, Resume, Start, encode_confirm

PING = frames.frame(frames.PING)
PROBE = PING + encode_confirm(0, 0, 0, 4096, 0, 1, 0)


def allow_descriptors():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def tls_context(key, *, server):
    if not key:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(key)
    context.load_verify_locations(key)
    return context


class Member:
    def __init__(self):
        self.id, self.secret, self.attempt = os.urandom(16), os.urandom(16), 0

    def dial(self, port, tls):
        self.attempt += 1
        sock = socket.create_connection(("127.0.0.1", port))
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.socket = tls.wrap_socket(sock) if tls else sock
        resume = Resume(self.secret, NO_SECRET, self.attempt, 0, 0, 0, 0, 4096)
        opening = frames.frame(frames.JOIN, b"B") + Greeting(self.id, 3000).encode()
        self.socket.sendall(opening + resume.encode() + Start(0, 0, 0, True).encode())
        self.socket.setblocking(False)
        self.heard_at = math.inf


def main(port, count, key):
    allow_descriptors()
    tls, poller = tls_context(key, server=False), select.epoll()
    members = [Member() for _ in range(count)]
    undialled, by_fd, signals = list(members), {}, []
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _: signals.append(number))
    longest, closed, beats, start = 0.0, 0, 0, time.monotonic()
    while True:
        for _ in range(min(len(undialled), 10 if tls else 500)):
            (member := undialled.pop()).dial(port, tls)
            by_fd[member.socket.fileno()] = member
            poller.register(member.socket, select.EPOLLIN)
            if not undialled:
                print(count, flush=True)
        events = poller.poll(0 if undialled else 0.001, count)
        now = time.monotonic()
        for fd, _ in events:
            member = by_fd[fd]
            with contextlib.suppress(ssl.SSLWantReadError):
                if not member.socket.recv(4096):
                    closed += 1
                    poller.unregister(fd)
            longest = max(longest, now - member.heard_at)
            member.heard_at = now
        while beats < (now - start) * count:
            lap, index = divmod(beats, count)
            beats += 1
            if index >= len(undialled):
                with contextlib.suppress(ConnectionError):  # counted when it is read
                    members[index].socket.send(PING if (lap + index) % 10 else PROBE)
        while signals:
            if signals.pop() == signal.SIGUSR2:
                print(closed, longest, sep="\n", flush=True)
            else:
                for member in members:
                    member.socket.close()
                undialled = list(members)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
