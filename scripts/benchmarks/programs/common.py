"""What is sent, how it is checked, and how it is timed."""

import collections
import concurrent.futures
import itertools
import statistics
import time

HOST = "127.0.0.1"
BATCH = 1000


def messages(count, size):
    pool = [(b"%07d" % number).ljust(size, b"x")[:size] for number in range(min(count, BATCH))]
    return list(itertools.islice(itertools.cycle(pool), count))


class CheckedAtOnce(list):
    """Keeping long messages would measure page faults, so keep the equal ones that were sent."""

    def __init__(self, sent):
        self._sent = sent

    def append(self, message):
        same = self._sent[len(self)]
        assert message == same
        super().append(same)

    def extend(self, messages):
        for message in messages:
            self.append(message)


class Tally:
    """Keeps what arrives, and at the end checks it and prints millions a second."""

    def __init__(self, count, size, copies=1):
        self._sent, self._copies = messages(count, size), copies
        self.got, self.total = CheckedAtOnce(self._sent) if size > 1000 else [], count * copies

    def start(self):
        self._started = time.perf_counter(), len(self.got)

    def report(self):
        start, before = self._started
        rate = (self.total - before) / (time.perf_counter() - start) / 1e6
        if self._copies == 1:
            assert self.got == self._sent
        else:
            assert collections.Counter(self.got) == collections.Counter(self._sent * self._copies)
        print(rate, flush=True)


def report_round_trips(times):
    print(statistics.median(times[len(times) // 10 :]) * 1e6, flush=True)


def ask(count, size, send, receive):
    times = []
    for message in messages(count, size):
        start = time.perf_counter()
        send(message)
        answer = receive()
        times.append(time.perf_counter() - start)
        assert answer == message
    report_round_trips(times)


async def ask_async(count, size, send, receive):
    times = []
    for message in messages(count, size):
        start = time.perf_counter()
        await send(message)
        answer = await receive()
        times.append(time.perf_counter() - start)
        assert answer == message
    report_round_trips(times)


def report_requests(times, seconds, flying):
    """One at a time, the round trip. Otherwise thousands a second."""
    if flying == 1:
        return report_round_trips(times)
    print(len(times) / seconds / 1e3, flush=True)


def call(count, size, flying, request):
    def caller():
        for message in messages(count // flying, size):
            start = time.perf_counter()
            assert request(message) == message
            times.append(time.perf_counter() - start)

    request(b"first")
    times, start = [], time.perf_counter()
    with concurrent.futures.ThreadPoolExecutor(flying) as pool:
        for each in [pool.submit(caller) for _ in range(flying)]:
            each.result()
    report_requests(times, time.perf_counter() - start, flying)


async def call_async(count, size, flying, request):
    import anyio

    async def caller():
        for message in todo:
            start = time.perf_counter()
            assert await request(message) == message
            times.append(time.perf_counter() - start)

    await request(b"first")
    todo, times, start = messages(count // flying, size), [], time.perf_counter()
    async with anyio.create_task_group() as group:
        for _ in range(flying):
            group.start_soon(caller)
    report_requests(times, time.perf_counter() - start, flying)


def log(count, size, handler):
    """Thousands of records a second, until the handler is closed."""
    import logging

    logger = logging.getLogger("bench")
    logger.addHandler(handler)
    todo, start = [each.decode() for each in messages(count, size)], time.perf_counter()
    for text in todo:
        logger.warning("%s", text)
    handler.close()
    print(count / (time.perf_counter() - start) / 1e3, flush=True)
