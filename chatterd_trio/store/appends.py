"""Writes to output files that a crash may have cut short.

Before a write, the store is told where it will go and what it will hold. At the next start the
file itself says which of its parts got there. Those count as dealt with, and a torn one is cut off,
so that its sender's repeat is its only copy.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, Final, NamedTuple, Self

import xxhash

from ..core.spool.changes import SEEN, Notes

GROUP: Final = "append"
_HEAD: Final = 32


class Part(NamedTuple):
    """The bytes for the messages from `number` on of the series `seen`, if that is not empty."""

    seen: str
    number: int
    messages: int
    size: int
    head: str
    digest: str

    @classmethod
    def of(cls, seen: str, number: int, messages: int, buffers: list[bytes | bytearray]) -> Self:
        digest = xxhash.xxh3_64()
        for buffer in buffers:
            digest.update(buffer)
        head = b"".join(buffer[:_HEAD] for buffer in buffers[:_HEAD])[:_HEAD]
        return cls(seen, number, messages, sum(map(len, buffers)), head.hex(), digest.hexdigest())


class Intent(NamedTuple):
    path: str  # with no symbolic links
    inode: int
    size: int
    modified: int  # in nanoseconds, by the file system's clock
    parts: list[Part]


def recover(notes: Notes) -> dict[tuple[str, str], Any]:
    """Settle each intent in `notes`, and return the changes that this makes to them."""
    changes: dict[tuple[str, str], Any] = {}
    seen = notes.setdefault(SEEN, {})
    for key, note in notes.pop(GROUP, {}).items():
        changes[GROUP, key] = None
        intent = Intent(*note)._replace(parts=[Part(*part) for part in note[-1]])
        for part in filter(lambda part: part.seen, _written(intent)):
            low, high = seen.get(part.seen, (part.number, part.number))
            if part.number >= low:
                span = low if part.number <= high else part.number, part.number + part.messages
                changes[SEEN, part.seen] = seen[part.seen] = span[0], max(span[1], high)
    return changes


def _written(intent: Intent) -> list[Part]:
    for path, start in _places(intent):
        with contextlib.suppress(FileNotFoundError), open(path, "r+b", buffering=0) as file:
            end = os.fstat(file.fileno()).st_size
            is_last_write = end <= start + sum(part.size for part in intent.parts)
            whole, torn = [], b""
            for part in intent.parts:
                torn = os.pread(file.fileno(), part.size, start)
                if xxhash.xxh3_64_hexdigest(torn) != part.digest:
                    break
                whole.append(part)
                start, torn = start + part.size, b""
            # After a power loss, what had not reached the disk may read as zeros.
            is_ours = bytes.fromhex(part.head).startswith(torn[:_HEAD].rstrip(b"\0"))
            if is_torn := bool(torn) and is_ours and is_last_write:
                file.truncate(start)
            if whole or is_torn:
                os.fdatasync(file.fileno())  # the process may have died ahead of its own
                return whole
    return []


def _places(intent: Intent) -> Iterator[tuple[str, int]]:
    """Where the write may be now: in the file, renamed or not, or in a copy that rotation made."""
    folder, name = os.path.split(intent.path)
    if not (intent.parts and os.path.isdir(folder)):
        return
    with os.scandir(folder) as entries:
        files = {each.path: each.stat() for each in entries if each.is_file(follow_symlinks=False)}
    same = next((path for path, status in files.items() if status.st_ino == intent.inode), None)
    if same is not None:
        yield same, intent.size
    for path, status in files.items():
        suffix = os.path.basename(path).removeprefix(name)
        is_rotated = suffix[:1] in tuple(".-_") and suffix[1:2].isdigit()
        if is_rotated and path != same and status.st_mtime_ns >= intent.modified:
            yield path, intent.size
