"""The HTTP server of `--metrics`: one request for each connection."""

import contextlib
import http
import socket
from typing import Final, NamedTuple
from urllib.parse import urlsplit

import h11
import trio

from ... import Address, Endpoint
from ..failure import Failure
from .health import Health
from .metrics import Metrics
from .status import render_status

_MAX_REQUEST: Final = 16 << 10
_MAX_CLIENTS: Final = 32
_DEADLINE: Final = 5.0  # for the request, and for each step of the answer
_STEP: Final = 64 << 10
_TEXT: Final = "text/plain; charset=utf-8"


class _Answer(NamedTuple):
    status: int
    body: bytes
    kind: str = _TEXT


async def _open_listeners(address: Address) -> list[trio.SocketListener]:
    is_any_ipv6 = ":" in address.host and not address.host.strip(":0")
    if is_any_ipv6 and socket.has_dualstack_ipv6():  # Trio's own listeners take one family each
        server = socket.create_server(address, family=socket.AF_INET6, dualstack_ipv6=True)
        return [trio.SocketListener(trio.socket.from_stdlib_socket(server))]
    return await trio.open_tcp_listeners(address.port, host=address.host)


class Server:
    def __init__(self, endpoint: Endpoint, health: Health) -> None:
        self._endpoint = endpoint
        self._health = health
        self._metrics = Metrics(endpoint)
        self._clients: dict[trio.CancelScope, None] = {}
        self._rendering = trio.Lock()

    async def bind(self, address: Address) -> Address:
        try:
            self._listeners = await _open_listeners(address)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise Failure(f"cannot serve metrics on {address}: {reason}") from None
        return Address(*self._listeners[0].socket.getsockname()[:2])

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for listener in self._listeners:
                nursery.start_soon(self._accept, listener, nursery)

    async def _accept(self, listener: trio.SocketListener, nursery: trio.Nursery) -> None:
        async with listener:
            while True:
                try:
                    nursery.start_soon(self._serve, await listener.accept())
                except OSError:  # out of descriptors, which the link's listener reports
                    await trio.sleep(0.1)

    async def _serve(self, stream: trio.SocketStream) -> None:
        if len(self._clients) >= _MAX_CLIENTS:  # idle connections must not lock out a scrape
            (oldest := next(iter(self._clients))).cancel()
            del self._clients[oldest]
        with stream.socket, trio.move_on_after(_DEADLINE) as scope:
            self._clients[scope] = None
            try:
                with contextlib.suppress(trio.BrokenResourceError):
                    data = memoryview(await self._exchange(stream, scope))
                    for start in range(0, len(data), _STEP):
                        scope.relative_deadline = _DEADLINE
                        await stream.send_all(data[start : start + _STEP])
            finally:
                self._clients.pop(scope, None)

    async def _exchange(self, stream: trio.SocketStream, scope: trio.CancelScope) -> bytes:
        """Read a request, and return the bytes that answer it."""
        http_state, method = h11.Connection(h11.SERVER, _MAX_REQUEST), b"GET"
        try:
            while (request := http_state.next_event()) is h11.NEED_DATA:
                http_state.receive_data(await stream.receive_some(_MAX_REQUEST))
            if not isinstance(request, h11.Request):
                return b""
            scope.relative_deadline = _MAX_CLIENTS * _DEADLINE  # the wait is now our own
            answer = await self._answer(method := request.method, request.target)
        except h11.RemoteProtocolError as error:
            answer = _Answer(error.error_status_hint, b"That is not a request.\n")
        headers = {"Content-Type": answer.kind, "Content-Length": str(len(answer.body))}
        headers |= {"Allow": "GET, HEAD", "Cache-Control": "no-store", "Connection": "close"}
        reason = http.HTTPStatus(answer.status).phrase
        head = h11.Response(status_code=answer.status, headers=[*headers.items()], reason=reason)
        return http_state.send(head) + answer.body * (method != b"HEAD")

    async def _answer(self, method: bytes, target: bytes) -> _Answer:
        if method not in (b"GET", b"HEAD"):
            return _Answer(405, b"Only GET and HEAD are served here.\n")
        with contextlib.suppress(ValueError):
            target = urlsplit(target).path
        if target == b"/metrics":
            return _Answer(200, self._metrics.render(), "text/plain; version=0.0.4; charset=utf-8")
        if target == b"/healthz":
            problems = self._health.problems()
            return _Answer(
                503 if problems else 200, "\n".join([*(problems or ["ok"]), ""]).encode()
            )
        if target == b"/status":
            async with self._rendering:  # or each turn of the loop would grow with the clients
                body = await render_status(self._endpoint, self._health.problems())
            return _Answer(200, body, "application/json")
        return _Answer(404, b"Here are /metrics, /status and /healthz.\n")
