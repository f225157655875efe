"""The hub and the devices of the whole soak, which use every feature on the same links.

python -m soaks.whole_programs NAME KEY PORT TUNNEL_PORT --state DIR
"""

import itertools
import os
import sys

import trio

import chatterd_trio as ct
from chatterd_trio.files import open_follower, open_writer
from chatterd_trio.forwarding import Exposed, expose, open_forwarder

DEVICES = ("B", "C")
name, key, port, tunnel_port, _, state = sys.argv[1:]
options = {"name": name, "tls": ct.Tls.from_key(key), "state": state, "compress": True}


def write_down(kind, data):
    with open(f"{name}.{kind}", "ab") as file:
        file.write(data + b"\n")


async def keep_asking(hub, device):
    for number in itertools.count():
        question = b"%d-%d" % (os.getpid(), number)
        try:
            assert await hub.request(question, to=device) == question[::-1]
            write_down("answered", question)
        except ct.RequestError as error:
            write_down("unanswered", str(error).encode())
        await trio.sleep(0.01)


async def be_hub():
    exact = {"confirm": "manual", "exactly_once": True}
    async with (
        ct.listen(f"127.0.0.1:{port}", relay=True, **exact, **options) as hub,
        open_writer("out/{peer}/{source}", spool=hub.spool) as writer,
        trio.open_nursery() as nursery,
    ):
        await nursery.start(expose, hub, Exposed("echo", ct.Address("127.0.0.1", int(tunnel_port))))
        for device in DEVICES:
            nursery.start_soon(keep_asking, hub, device)
        while True:
            for event in await hub.receive_batch():
                if isinstance(event, ct.Batch):
                    writer.write(event)
                elif not isinstance(event, ct.Presence):
                    print(event, flush=True)


async def chat(spool):
    for number in itertools.count(spool.bookmarks("soak").get("next", 0)):
        await trio.sleep(0.01)
        while os.path.exists("quiet") or not os.path.exists("begun"):  # noqa: ASYNC110, ASYNC240
            await trio.sleep(0.1)
        await spool.wait_for_space()
        spool.add(b"said %d\n" % number)
        spool.bookmark("soak", "next", number + 1)


async def be_device():
    async def handle(message):
        if message.is_request:
            write_down("asked", message.data)
            return message.data[::-1]
        if message.data.startswith(b"said "):
            write_down("heard", message.data)
        return None

    write_down("heard", b"restart")
    async with (
        ct.connect(f"A@127.0.0.1:{port}", fast_redial=True, max_backoff=0.5, **options) as link,
        open_follower([f"logs/{name}*.log"], link.spool),
        open_forwarder(link, f"127.0.0.1:{tunnel_port}", "echo") as forwarder,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(forwarder.run)
        nursery.start_soon(chat, link.spool)
        await link.serve(handle, on_notice=lambda notice: print(notice, flush=True))


trio.run(be_device if name in DEVICES else be_hub)
