"""A network that makes trouble, and users who send and receive in every way."""

import trio

import chatterd_trio as ct
from chatterd_trio.testing import MemoryNetwork

ADDRESS = "127.0.0.1:9000"


class World:
    def __init__(self, rng):
        self.rng = rng
        segment = rng.choice([7, 61, 1 << 20, 1 << 20])
        self.network = MemoryNetwork(
            delay=rng.choice([0, 0.001, 0.05]),
            segment=segment,
            buffer_bytes=rng.choice([2000, 1 << 20]),
        )
        self._largest = {7: 200, 61: 3000}.get(segment, 100_000)
        if rng.random() < 0.2:
            self.network.rate, self._largest = rng.choice([3000, 50_000]), min(self._largest, 9000)
        self._options = {"network": self.network, "buffer_bytes": rng.choice([600, 9000, 1 << 20])}
        self._options["compress"] = rng.random() < 0.25

    def listen(self, address=ADDRESS, **options):
        return ct.listen(address, name="A", **self._options, **options)

    def connect(self, name="B", address=ADDRESS, **options):
        fast = self.rng.random() < 0.5
        return ct.connect(
            f"A@{address}", name=name, rng=self.rng, fast_redial=fast, **self._options, **options
        )

    def messages(self):
        """Numbered, and now and then long or holding line ends."""
        rng = self.rng
        fillers = [b"", b"x" * 50, b"y" * 50, b"a\r\nb\n", b"z" * rng.randrange(self._largest)]
        return [b"%d:%s" % (number, rng.choice(fillers)) for number in range(rng.randrange(1, 30))]

    async def send(self, endpoint, messages, to=None):
        rest = list(messages)
        while rest:
            size = self.rng.randint(1, 6)
            some, rest = rest[:size], rest[size:]
            way = self.rng.randrange(3)
            if way == 0 and not any(b"\n" in message for message in some):
                await endpoint.send_lines(b"\n".join(some) + self.rng.choice([b"", b"\n"]), to=to)
            elif way == 1:
                await endpoint.send_batch(some, to=to)
            else:
                for message in some:
                    await endpoint.send(message, to=to)
            await trio.sleep(self.rng.choice([0, 0, 0.01, 0.7]))

    async def receive(self, endpoint, got, notices, in_order=None):
        """Record into `got`, by sender, with pauses that outlast the timeout."""
        finished = set()
        while True:
            try:
                if self.rng.random() < 0.5:
                    events = [await endpoint.receive()]
                else:
                    events = await endpoint.receive_batch()
            except trio.EndOfChannel:
                return
            for event in events:
                if isinstance(event, ct.Message | ct.Batch | ct.Finished):
                    assert event.peer not in finished, "the end of input was not last"
                if isinstance(event, ct.Finished):
                    finished.add(event.peer)
                if isinstance(event, ct.Message | ct.Batch):
                    messages = [event.data] if isinstance(event, ct.Message) else event.messages
                    got[event.sender] += messages
                    if in_order is not None:
                        in_order += [(event.sender, each) for each in messages]
                else:
                    notices.append(event)
            if self.rng.random() < 0.1:
                await trio.sleep(self.rng.choice([0.01, 0.5, 5]))

    async def until(self, condition):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(1)

    async def make_trouble(self):
        rng, network = self.rng, self.network
        for _ in range(rng.randrange(8)):
            sizes = [
                rng.randrange(rng.choice([300, 2000, 30_000])) for _ in range(rng.randrange(4))
            ]
            network.cut_next_after(*sizes)
            await trio.sleep(rng.choice([0, 0.002, 0.11, 0.8, 4]))
            fault = rng.choice(["cut", "half_cut", "black_hole", "cable"])
            if fault == "cable":
                network.black_hole()
                await trio.sleep(rng.choice([0.5, 2.9, 8]))
                network.heal()
            elif network.connections:
                getattr(rng.choice(network.connections), fault)()
