"""Writes to output files that a crash may have cut short.

Before a write, the store is told where it will go and what it will hold. At the next start the
file itself says which of its parts got there. Those count as dealt with, and a torn one is cut off,
so that its sender's repeat is its only copy.
"""

import contextlib
import os
from typing import Any, Final, NamedTuple, Self

import xxhash

from ..core.spool.changes import SEEN, Notes

GROUP: Final = "append"
_HEAD: Final = 32
_BEFORE: Final = 4096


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
    before: str  # the digest of the bytes that it ends with
    parts: list[Part]


def digest_before(fd: int, offset: int) -> str:
    size = min(offset, _BEFORE)
    return xxhash.xxh3_64_hexdigest(os.pread(fd, size, offset - size))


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
    for path in _places(intent):
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            if digest_before(file.fileno(), intent.size) == intent.before:
                return _settle(intent, path, file.fileno())
    return []


def _settle(intent: Intent, path: str, fd: int) -> list[Part]:
    start, whole = intent.size, []
    is_last_write = os.fstat(fd).st_size <= start + sum(part.size for part in intent.parts)
    for part in intent.parts:
        found = os.pread(fd, part.size, start)
        if xxhash.xxh3_64_hexdigest(found) != part.digest:
            # After a power loss, what had not reached the disk may read as zeros.
            is_ours = bytes.fromhex(part.head).startswith(found[:_HEAD].rstrip(b"\0"))
            if found and is_ours and is_last_write:
                os.truncate(path, start)
            break
        whole.append(part)
        start += part.size
    os.fdatasync(fd)  # the process may have died ahead of its own
    return whole


def _places(intent: Intent) -> list[str]:
    """The file, renamed or not, and then the copies that a rotation may have made of it.

    One with a like name may be another peer's. So it counts only by the bytes before the write.
    """
    folder, name = os.path.split(intent.path)
    if not os.path.isdir(folder):
        return []
    with os.scandir(folder) as entries:
        files = [each for each in entries if each.is_file(follow_symlinks=False)]
    copies = [each for each in files if each.name.startswith(name) and intent.size >= _BEFORE]
    return [each.path for each in files if each.stat().st_ino == intent.inode] + [
        each.path for each in copies
    ]
