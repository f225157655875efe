"""PACKED frames: DATA through one zstd stream for each direction of a connection.

Each write ends a block and not the stream, so lines that trickle share their context.
"""

import sys
from typing import Final

from . import frames
from .frames import MAX_PAYLOAD, Piece, ProtocolError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_LEVEL: Final = 2  # as quick as 1 on logs, and 1 is poor on very short lines
_WINDOW_LOG: Final = 17  # four times gzip's, and little enough to have one for each of many links


class Packer:
    def __init__(self) -> None:
        parameter = zstd.CompressionParameter
        options: dict[int, int] = {
            parameter.compression_level: _LEVEL,
            parameter.window_log: _WINDOW_LOG,
        }
        self._zstd = zstd.ZstdCompressor(options=options)

    def frame(self, pieces: list[Piece], size: int, *, after: bytes) -> list[Piece]:
        """Like `frames.frame_data`."""
        packed = b"".join(
            [*map(self._zstd.compress, pieces), self._zstd.flush(self._zstd.FLUSH_BLOCK)]
        )
        cuts = range(0, len(packed), MAX_PAYLOAD)
        return [
            after + frames.frame_each(frames.PACKED, [packed[at : at + MAX_PAYLOAD] for at in cuts])
        ]


class Unpacker:
    def __init__(self) -> None:
        options = {int(zstd.DecompressionParameter.window_log_max): _WINDOW_LOG}
        self._zstd = zstd.ZstdDecompressor(options=options)

    def unpack(self, payloads: list[bytes], credit: int) -> bytes:
        """It expands at most one byte beyond the credit. Raises ProtocolError."""
        try:
            data = self._zstd.decompress(b"".join(payloads), credit + 1)
        except (zstd.ZstdError, EOFError) as error:
            raise ProtocolError(f"it sent what cannot be unpacked ({error})") from None
        if len(data) > credit:
            raise ProtocolError("it sent more than its credit")
        return data
