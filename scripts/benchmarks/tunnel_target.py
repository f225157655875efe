"""The server behind a tunnel: python -m ... PORT. A connection's first byte picks the service."""

import contextlib
import socket
import sys
import threading

import xxhash

ECHO, SINK = b"e", b"s"


def echo(sock):
    while data := sock.recv(4096):
        sock.sendall(data)


def sink(sock):
    """Takes a size and so many bytes, and answers with their digest."""
    left = int.from_bytes(sock.recv(8, socket.MSG_WAITALL))
    digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(1 << 18))
    while left and (count := sock.recv_into(buffer[:left])):
        digest.update(buffer[:count])
        left -= count
    sock.sendall(digest.digest())


def serve(sock):
    with sock, contextlib.suppress(ConnectionError):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (sink if sock.recv(1) == SINK else echo)(sock)


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
        while True:
            threading.Thread(target=serve, args=(server.accept()[0],), daemon=True).start()
