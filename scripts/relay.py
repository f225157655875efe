"""A bad network on loopback: it forwards to a port, and cuts or delays what passes.

usage: relay.py PORT [--cut-after BYTES] [--delay-ms MS]
It prints its own port, and then a line for each cut.
"""

import argparse
import contextlib
import math
import random
import socket
import struct

import trio


async def forward(source, sink, delay, budget):
    """Returns when `budget`, which both directions draw on, is used up, or at EOF."""
    sender, arrivals = trio.open_memory_channel(math.inf if delay else 0)

    async def take():
        with sender, contextlib.suppress(trio.BrokenResourceError):
            while budget[0] > 0 and (data := await source.receive_some(min(budget[0], 1 << 18))):
                budget[0] -= len(data)
                await sender.send((trio.current_time() + delay, data))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(take)
        with contextlib.suppress(trio.BrokenResourceError):
            async for due, data in arrivals:
                await trio.sleep_until(due)
                await sink.send_all(data)
        nursery.cancel_scope.cancel()


async def main(args):
    rng = random.Random(args.seed)

    async def serve(near):
        budget = [rng.randint(1, 2 * args.cut_after) if args.cut_after else 1 << 62]

        async def until_it_ends(source, sink):
            await forward(source, sink, args.delay_ms / 1000, budget)
            nursery.cancel_scope.cancel()

        with contextlib.suppress(OSError):
            async with await trio.open_tcp_stream("127.0.0.1", args.port) as far:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(until_it_ends, near, far)
                    nursery.start_soon(until_it_ends, far, near)
                if budget[0] <= 0:
                    print("cut", flush=True)
                    for stream in (near, far):  # close with a reset
                        stream.setsockopt(
                            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                        )

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    print(listeners[0].socket.getsockname()[1], flush=True)
    await trio.serve_listeners(serve, listeners)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("port", type=int)
    parser.add_argument("--cut-after", type=int, help="bytes that a connection carries, on average")
    parser.add_argument("--delay-ms", type=float, default=0, help="each way")
    parser.add_argument("--seed", type=int, default=1)
    trio.run(main, parser.parse_args())
