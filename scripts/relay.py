"""A bad network on loopback: it forwards to a port, and cuts, delays or slows what passes.

usage: relay.py PORT [--cut-after BYTES] [--delay-ms MS] [--rate BYTES_PER_S]
It prints its own port, and then a line for each cut.
"""

import argparse
import contextlib
import math
import random
import socket
import struct

import trio

STEP = 1 << 20
MAX_IN_FLIGHT = 64 << 20  # each way, which at 25 ms allows 2.7 GB/s
SEGMENT = 1448
QUEUE_SECONDS = 0.05
TIMER_SLACK = 0.005  # a late wake-up is made up for, up to this much

# Buffers are used again, since the first touch of a page costs more than copying it.
spare_buffers = []


async def receive(source, limit):
    buffer = spare_buffers.pop() if spare_buffers else bytearray(STEP)
    data = memoryview(buffer)[: await source.socket.recv_into(buffer, limit)]
    if len(data) >= STEP // 8:
        return data
    spare_buffers.append(buffer)  # a few bytes must not hold a whole buffer
    return bytes(data)


async def forward(source, sink, delay, rate, budget):
    """Returns when `budget`, which both directions draw on, is used up, or at EOF."""
    sender, arrivals = trio.open_memory_channel(math.inf if delay else 0)
    step = min(max(rate // 500, SEGMENT), STEP) if rate else STEP
    in_flight, room = 0, trio.lowlevel.ParkingLot()

    async def take():
        nonlocal in_flight
        free_at = -math.inf
        with sender, contextlib.suppress(OSError):
            while budget[0] > 0 and (data := await receive(source, min(budget[0], step))):
                budget[0] -= len(data)
                if rate:
                    free_at = max(free_at, trio.current_time() - TIMER_SLACK) + len(data) / rate
                    await trio.sleep_until(free_at)
                in_flight += len(data)
                await sender.send((trio.current_time() + delay, data))
                while in_flight >= MAX_IN_FLIGHT:
                    await room.park()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(take)
        with contextlib.suppress(trio.BrokenResourceError):
            async for due, data in arrivals:
                if due > trio.current_time():
                    await trio.sleep_until(due)
                await sink.send_all(data)
                in_flight -= len(data)
                room.unpark()
                if isinstance(data, memoryview):
                    spare_buffers.append(data.obj)
        nursery.cancel_scope.cancel()


def new_socket(rate):
    """With a rate, its receive buffer is the bottleneck's queue."""
    sock = trio.socket.socket()
    if rate:
        queue = max(int(rate * QUEUE_SECONDS), 8 * SEGMENT)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, queue // 2)  # Linux doubles it
        # With loopback's 64 KiB segments, the sender's own buffer would be megabytes at once.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, SEGMENT)
    return sock


async def main(args):
    rng = random.Random(args.seed)

    async def serve(near):
        budget = [rng.randint(1, 2 * args.cut_after) if args.cut_after else 1 << 62]

        async def until_it_ends(source, sink):
            await forward(source, sink, args.delay_ms / 1000, args.rate, budget)
            nursery.cancel_scope.cancel()

        with contextlib.suppress(OSError), new_socket(args.rate) as sock:
            await sock.connect(("127.0.0.1", args.port))
            async with trio.SocketStream(sock) as far:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(until_it_ends, near, far)
                    nursery.start_soon(until_it_ends, far, near)
                if budget[0] <= 0:
                    print("cut", flush=True)
                    for stream in (near, far):  # close with a reset
                        stream.setsockopt(
                            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                        )

    server = new_socket(args.rate)
    await server.bind(("127.0.0.1", 0))
    server.listen(socket.SOMAXCONN)
    print(server.getsockname()[1], flush=True)
    await trio.serve_listeners(serve, [trio.SocketListener(server)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("port", type=int)
    parser.add_argument("--cut-after", type=int, help="bytes that a connection carries, on average")
    parser.add_argument("--delay-ms", type=float, default=0, help="each way")
    parser.add_argument("--rate", type=int, help="bytes a second, each way, for each connection")
    parser.add_argument("--seed", type=int, default=1)
    trio.run(main, parser.parse_args())
