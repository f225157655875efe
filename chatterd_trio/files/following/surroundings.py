"""What sources share: the files that are open, who owns which, listings, and things to report."""

import contextlib
import os
from collections import Counter, OrderedDict
from collections.abc import Iterator
from typing import Final

import attrs

from ..identity import FileId
from .log_file import LogFile
from .rotation import family
from .tail import Tail

MAX_OPEN: Final = 256
_MAX_SAID: Final = 65536
_DOUBT: Final = 1.0


@attrs.frozen
class FileNotice:
    """Something about a followed file that its user should know. Following goes on."""

    path: str
    text: str


class Surroundings:
    def __init__(self) -> None:
        self._open: OrderedDict[Tail, LogFile] = OrderedDict()
        self._owned: Counter[FileId | None] = Counter()
        self._families: dict[str, dict[str, list[str]]] = {}
        self._inodes: dict[str, dict[int, list[str]]] = {}
        self.looks = 0
        self._said: dict[str, str] = {}
        self._doubts: dict[str, tuple[tuple[int, int], float]] = {}
        self._notices: list[FileNotice] = []
        self.matches: set[str] = set()  # of the globs, with no symbolic links in their folders
        self.now = self.last_look = 0.0

    def begin(self, now: float) -> None:
        """A new look, in which each folder is listed at most once."""
        self.last_look, self.now, self._families, self._inodes = self.now or now, now, {}, {}
        self.looks += 1

    def note_matches(self, matches: set[str]) -> None:
        self.matches = matches
        self._doubts = {path: each for path, each in self._doubts.items() if os.path.exists(path)}

    # Open files

    def held(self, tail: Tail) -> LogFile | None:
        if (file := self._open.get(tail)) is not None:
            self._open.move_to_end(tail)
        return file

    def hold(self, tail: Tail, file: LogFile) -> None:
        """One that is open can be read to its end, whatever happens to its name."""
        self.release(tail)
        self._open[tail] = file
        if len(self._open) > MAX_OPEN:
            read = (each for each in self._open if each.is_read and each is not tail)
            self.release(next(read, next(iter(self._open))))

    def release(self, tail: Tail) -> None:
        if (file := self._open.pop(tail, None)) is not None:
            file.close()

    def close(self) -> None:
        for tail in list(self._open):
            self.release(tail)

    # Owners

    def own(self, identity: FileId | None, change: int = 1) -> None:
        self._owned[identity] += change
        if not self._owned[identity]:
            del self._owned[identity]

    def is_owned(self, identity: FileId) -> bool:
        return identity in self._owned

    # Listings

    def relatives(self, path: str) -> list[str]:
        """The files whose names it might have been given: beside it, or as with `olddir`, below.

        A folder below that has a file of its very name has rotations of its own.
        """
        folder, name = os.path.split(path)
        if folder not in self._families:
            families = self._families[folder] = {}
            for entry in _near(folder):
                families.setdefault(family(entry.name), []).append(entry.path)
        found = self._families[folder].get(family(name), [])
        others = {each.removesuffix(name) for each in found if each.endswith(f"/{name}")}
        others.discard(os.path.join(folder, ""))
        return [each for each in found if each[: each.rfind("/") + 1] not in others]

    def by_inode(self, folder: str, inode: int) -> list[str]:
        """In the folder, or one below."""
        if folder not in self._inodes:
            inodes = self._inodes[folder] = {}
            for entry in _near(folder):
                inodes.setdefault(entry.inode(), []).append(entry.path)
        return self._inodes[folder].get(inode, [])

    def is_settled(self, path: str, status: os.stat_result) -> bool:
        """Whether what may be a copy in the making has stayed as it is for long enough."""
        look = status.st_ino, status.st_size
        if self._doubts.get(path, (None, 0))[0] != look:
            self._doubts[path] = look, self.now
        return self.now >= self._doubts[path][1] + _DOUBT

    # Reports

    def say(self, path: str, text: str, *, once: bool = True) -> None:
        if not (once and self._said.get(path) == text):
            self._notices.append(FileNotice(path, text))
        self._said[path] = text
        if len(self._said) > _MAX_SAID:
            del self._said[next(iter(self._said))]

    def say_unreadable(self, path: str, error: OSError) -> None:
        self.say(path, f"cannot be read for now: {error.strerror}")

    def take_notices(self) -> list[FileNotice]:
        notices, self._notices = self._notices, []
        return notices


def _near(folder: str) -> Iterator[os.DirEntry[str]]:
    for entry in _entries(folder):
        yield from _entries(entry.path) if entry.is_dir(follow_symlinks=False) else [entry]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []
