"""Records as a v3 peer takes them."""

import functools
from collections.abc import Iterator

from . import frames
from .records import Record


# The plain members of a room come for the same record one after another.
@functools.lru_cache(maxsize=2)
def as_plain_frames(record: Record) -> bytes:
    """A MSG for each message. v3 programs skip DELIVER, so a speaker's name goes in the text."""
    if not record.count:
        return b""
    prefix = record.speaker + b": " if record.speaker else b""
    limit = frames.MAX_PAYLOAD - len(prefix)
    texts = record.messages()
    if max(map(len, texts)) > limit:
        texts = [piece for text in texts for piece in _pieces(text, limit)]
    return frames.frame_each(frames.MSG, [prefix + text for text in texts] if prefix else texts)


def _pieces(text: bytes, limit: int) -> Iterator[bytes]:
    start = 0
    while len(text) - start > limit:
        end = frames.character_boundary(text, start + limit)
        yield text[start:end]
        start = end
    yield text[start:]
