"""TLS 1.3 over another stream.

trio.SSLStream gives one 16 KiB record for each call, and shows no sign of a record until it is
whole. This one takes all the records that a read brought, and notes when it heard part of one.
It sends no close_notify and expects none, since the protocol has its own end of input.
"""

import contextlib
import math
import ssl
from typing import Final

import trio

from ..wire.frames import Piece
from .prompt_stream import Layer, Take, Watch, as_prompt

_RECORD_BYTES: Final = 16 << 10
# A memory BIO keeps a buffer as large as the most that it ever held, so both are fed in steps.
_STEP_BYTES: Final = 256 << 10


class TlsStream(Layer):
    __slots__ = ("_heard_at", "_incoming", "_outgoing", "_surplus", "tls")

    def __init__(self, beneath: trio.abc.Stream, context: ssl.SSLContext, *, server: bool) -> None:
        super().__init__(as_prompt(beneath))
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_side=server)
        self._heard_at = -math.inf
        self._surplus = b""  # decrypted, and more than the last read asked for

    @property
    def heard_at(self) -> float:
        return self._heard_at

    async def do_handshake(self) -> None:
        """Raises trio.BrokenResourceError, whose cause is the ssl.SSLError if there was one."""
        is_done = False
        while not is_done:
            try:
                self.tls.do_handshake()
                is_done = True
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLError as error:
                raise trio.BrokenResourceError from error
            if self._outgoing.pending:
                await self._beneath.send_all(self._outgoing.read())
            if not is_done:
                if not (data := await self._beneath.receive_some(_RECORD_BYTES)):
                    raise trio.BrokenResourceError
                self._incoming.write(data)
        self._surplus = self._decrypt(b"")

    def begin_send(self, pieces: list[Piece]) -> bool:
        data, encrypted = memoryview(b"".join(pieces)), []
        try:
            for start in range(0, len(data), _STEP_BYTES):
                self.tls.write(data[start : start + _STEP_BYTES])
                encrypted.append(self._outgoing.read())
        except ssl.SSLError as error:
            raise trio.BrokenResourceError from error
        return bool(self._beneath.begin_send(encrypted or [b""]))

    async def finish_send(self) -> None:
        await self._beneath.finish_send()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        limit = 1 << 16 if max_bytes is None else max_bytes
        if (data := self._surplus) and limit > 0:
            await trio.lowlevel.checkpoint()
        while not data or limit < 1:
            if not (encrypted := await self._beneath.receive_some(limit)):
                return b""
            data = self._decrypt(encrypted)
        self._surplus = data[limit:]
        return data[:limit]

    async def feed(self, take: Take, size: int, watch: Watch) -> bool:
        """`take` may get up to a record more than it asked for."""

        def decrypt(encrypted: bytes) -> int:
            nonlocal size
            if data := self._decrypt(encrypted):
                size = take(data)
            else:
                self._heard_at = trio.current_time()
            return size

        surplus, self._surplus = self._surplus, b""
        if surplus and not (size := take(surplus)):
            return True
        return bool(await self._beneath.feed(decrypt, size, watch))

    def _decrypt(self, encrypted: bytes) -> bytes:
        parts, read, view = [], self.tls.read, memoryview(encrypted)
        try:
            for start in range(0, len(encrypted) or 1, _STEP_BYTES):
                self._incoming.write(view[start : start + _STEP_BYTES])
                # An exception costs more than a short record, so look before each read.
                with contextlib.suppress(ssl.SSLWantReadError):
                    while self._incoming.pending and (part := read(_RECORD_BYTES)):
                        parts.append(part)
        except ssl.SSLError as error:
            raise trio.BrokenResourceError from error
        return b"".join(parts)

    async def aclose(self) -> None:
        self._surplus = b""
        await super().aclose()
