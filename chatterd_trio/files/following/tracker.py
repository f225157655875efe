"""All sources: which paths are new ones, and what they are called. All of this blocks."""

import contextlib
import fnmatch
import glob
import os
from collections.abc import Iterable, Mapping
from typing import Any, Final, NamedTuple

from . import finding
from .log_file import LogFile, unpacked_name
from .source import Source
from .surroundings import FileNotice, Surroundings

_MAX_NAMES: Final = 50_000  # beyond which those without a file give up their names
_OLDER: Final = "/"  # behind a path, for a note of its rotated files, which seldom changes
_MAX_NAME: Final = 250
_READ: Final = 448 << 10
_MIN_READ: Final = 8 << 10


class Harvest(NamedTuple):
    lines: list[tuple[bytes, str]]  # with the names of their sources
    notes: dict[str, Any]  # by path
    notices: list[FileNotice]


class Tracker:
    def __init__(self, patterns: list[str], notes: Mapping[str, Any], *, never: str) -> None:
        """Nothing within the folder `never` is followed."""
        self._patterns = patterns
        self._never = os.path.join(os.path.realpath(never), "")
        self._around = Surroundings()
        self._noted = dict(notes)
        notes = {
            path: [note[0], notes[path + _OLDER] + note[1], *note[2:]]
            for path, note in notes.items()
            if not path.endswith(_OLDER)
        }
        self._names = {note[0]: path for path, note in notes.items()}
        self._sources = {
            path: Source.from_note(path, note, self._around)
            for path, note in notes.items()
            if any(_may_match(path, pattern) for pattern in patterns)
        }
        self._by_file: dict[str, dict[Source, None]] = {}  # by the paths that changes come under
        self._touched: dict[Source, None] = {}
        self._forgotten: dict[str, None] = {}
        self._waiting: dict[Source, None] = {}
        self._is_first_look = True
        self.has_doubts = False  # about a new file, which only time can settle
        self.due: dict[str, Source] = {}  # by name: those that may have lines

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting) or self.has_doubts

    def has_strangers_in(self, changed: set[str]) -> bool:
        """Whether any of these paths matches a glob, and belongs to no source so far."""
        return any(path in self._around.matches and path not in self._by_file for path in changed)

    def close(self) -> None:
        self._around.close()

    def folders(self) -> set[str]:
        """Those in which a change may matter."""
        folders = set(map(os.path.dirname, self._by_file))
        for pattern in self._patterns:
            folder, found = os.path.dirname(pattern), False
            while not found or glob.has_magic(pattern):
                matches = glob.glob(os.path.join(folder, ""), recursive=True)
                folders.update(map(os.path.realpath, matches))
                pattern, folder, found = folder, os.path.dirname(folder), bool(matches)
        return folders

    # Looking

    def look(self, changed: Iterable[str], now: float, *, at_all: bool) -> None:
        """`changed` are the paths that were written to."""
        self._around.begin(now)
        sources = self._waiting.copy()
        for path in changed:
            sources |= self._by_file.get(path, {})
        matches = self._match() if at_all else {}
        if at_all:
            sources |= {each: None for each in self._sources.values() if _is_live(each, matches)}
        # app.log comes before app.log.1, and so has the first claim to a file that it has had.
        for source in sorted(sources, key=lambda each: each.path):
            self._review(source, thoroughly=at_all)
        if at_all:
            self.has_doubts = False
            new = [path for path in matches if path not in self._sources]
            for path in sorted(new, key=lambda path: (os.path.islink(path), path)):
                self._consider(path, matches[path])
            self._by_file = {}
            for source in self._sources.values():
                self._index(source)

    def _match(self) -> dict[str, str]:
        """Each match, and its path with no symbolic link among the folders."""
        matches, folders = {}, dict[str, str]()
        for pattern in self._patterns:
            paths = glob.glob(pattern, recursive=True)
            if self._is_first_look and not any(map(os.path.isfile, paths)):
                self._around.say(pattern, "matches no file so far")
            for path in paths:
                folder, _, name = path.rpartition("/")
                if folder not in folders:
                    folders[folder] = os.path.join(os.path.realpath(folder or "/"), "")
                if not folders[folder].startswith(self._never):
                    matches[path] = folders[folder] + name
        self._is_first_look = False
        self._around.note_matches(set(matches.values()))
        return matches

    def _review(self, source: Source, *, thoroughly: bool = False) -> None:
        source.review(thoroughly=thoroughly)
        self._touched[source] = None
        self.due[source.name] = source
        self._index(source)

    def _index(self, source: Source) -> None:
        for tail in source.tails:
            self._by_file.setdefault(tail.path, {})[source] = None

    def _consider(self, path: str, direct: str) -> None:
        """A match that is no source may be a file of one, or be about to become that."""
        around = self._around
        try:
            if os.path.isdir(path):
                return
            with LogFile(path) as file:
                if around.is_owned(file.identity):
                    return
                status = file.status()
        except FileNotFoundError:
            return
        except OSError as error:
            return around.say_unreadable(path, error)
        followed = [each for each in around.relatives(direct) if each in self._by_file]
        if followed and not status.st_size:
            return
        originals = [each for each in followed if finding.may_be_copy(path, each)]
        owners = (source for each in originals for source in self._by_file[each])
        if unpacked_name(direct) in followed or any(
            each.is_rotated_name(direct) for each in owners
        ):
            return  # a rotation that is under way
        is_unsorted = any(source.is_waiting for each in followed for source in self._by_file[each])
        if is_unsorted or (originals and not around.is_settled(path, status)):
            self.has_doubts = True
            return
        self._sources[path] = source = Source(self._new_name(path), path, around)
        self._review(source)

    def _new_name(self, path: str) -> str:
        """Its base name, or if that is taken, as much of its path as tells it apart."""
        parts = path.split("/")
        tails = ("/".join(parts[-count:])[-_MAX_NAME:] for count in range(1, len(parts) + 1))
        free = (name for name in tails if self._names.get(name, path) == path)
        name = next(free, None) or f"{len(self._names)}/{parts[-1]}"
        self._names[name] = path
        if len(self._names) > _MAX_NAMES:
            self._forget_one()
        return name

    def _forget_one(self) -> None:
        with contextlib.suppress(StopIteration):
            source = next(each for each in self._sources.values() if not each.tails)
            del self._sources[source.path], self._names[source.name]
            self._touched.pop(source, None)
            for key in (source.path, source.path + _OLDER):
                self._forgotten[key] = None
                self._noted.pop(key, None)

    # Reading

    def read(self, spaces: dict[str, int], budget: int) -> Harvest:
        """The sources take turns. `spaces` says how much each, by its name, may give."""
        lines = []
        while budget > 0 and spaces:
            space = spaces.pop(name := next(iter(spaces)))
            self._touched[source := self.due.pop(name)] = None
            data, has_more = source.read(max(min(space, budget, _READ), _MIN_READ))
            if data:
                lines.append((data, name))
                budget -= len(data)
            elif has_more:
                self._review(source)
            if has_more:
                self.due[name] = source
                if data and space > len(data):
                    spaces[name] = space - len(data)
        return Harvest(lines, self._take_notes(), self._around.take_notices())

    def _take_notes(self) -> dict[str, Any]:
        notes: dict[str, Any] = self._forgotten
        for source in self._touched:
            name, tails, *rest = source.to_note()
            parts = {source.path: [name, tails[-1:], *rest], source.path + _OLDER: tails[:-1]}
            for key, note in parts.items():
                if note != self._noted.get(key):
                    notes[key] = self._noted[key] = note
            if source.is_waiting:
                self._waiting[source] = None
            else:
                self._waiting.pop(source, None)
        self._touched, self._forgotten = {}, {}
        return notes


def _is_live(source: Source, matches: dict[str, str]) -> bool:
    return (
        bool(source.tails or source.path in matches or source.is_waiting) and source.looks_changed
    )


def _may_match(path: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(path, pattern.replace("**/", "*"))
