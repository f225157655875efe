"""A followed path, and the files that have stood there. Their lines go out oldest first."""

import os
from typing import Any, Final

from ..identity import FileId
from . import finding
from .log_file import LogFile
from .rotation import family, has_infix, has_suffix
from .surroundings import Surroundings
from .tail import ContentChangedError, Tail

# How long a file that is deleted may still be written to, one that is lost may still turn up, and
# an unfinished line may hold up the next file.
_GRACE: Final = 1.0
_PATIENCE: Final = 30.0  # for which one that cannot be read holds up the next
_LONG_ABSENCE: Final = 5.0
_LONGEST_HEADER: Final = 64 << 10


class Source:
    def __init__(self, name: str, path: str, around: Surroundings) -> None:
        self.name = name
        self.path = path
        self._around = around
        self.tails: list[Tail] = []
        self._current: Tail | None = None  # at the path
        self._home = ""  # where that led, when the last such file was taken
        # That file's times of change and birth, while those that came after it are not yet known.
        self._rotated: tuple[int, int] | None = None
        self._older: list[FileId] = []  # relatives that were there before we began, or backups
        self._claimed: list[FileId] = []  # copies of deleted files that we are still reading
        self._waiting: dict[Tail, tuple[int, float]] = {}  # for a grace: at that size, since then
        self._unsure: set[Tail] = set()  # they may have had more than we know of
        self._noticed_in = 0  # the look that found the last rotation
        self._failing: dict[Tail, float] = {}  # since then
        self._is_sorted = False  # each tail is where we think, as of the last look

    def to_note(self) -> list[Any]:
        current = self.tails.index(self._current) if self._current else None
        tails = [tail.to_note() for tail in self.tails]
        unsure = [index for index, tail in enumerate(self.tails) if tail in self._unsure]
        return [self.name, tails, current, unsure, self._home, self._rotated, list(self._older)]

    @classmethod
    def from_note(cls, path: str, note: list[Any], around: Surroundings) -> "Source":
        name, tails, current, unsure, home, rotated, older = note
        source = cls(name, path, around)
        source._home = home
        source.tails = list(map(Tail.from_note, tails))
        source._current = None if current is None else source.tails[current]
        source._unsure = {source.tails[index] for index in unsure}
        source._rotated = rotated and tuple(rotated)
        source._older = [FileId(*each) for each in older]
        for tail in source.tails:
            around.own(tail.identity)
        return source

    @property
    def is_waiting(self) -> bool:
        """Whether time alone may change things."""
        return bool(self._waiting or self._failing) or not self._is_sorted

    @property
    def looks_changed(self) -> bool:
        """By one `stat` for each file."""
        if self._current is None and os.path.exists(self.path):
            return True
        for tail in self.tails:
            try:
                if not tail.looks_like(os.stat(self.path if tail is self._current else tail.path)):
                    return True
            except OSError:
                return True
        return self.is_waiting

    # Keeping track

    def review(self, *, thoroughly: bool = False) -> None:
        """Find each of its files, and any new one."""
        try:
            if not (self._is_sorted and self._are_in_place()):
                self._sort()
            if thoroughly and self._current is not None and self._was_truncated(self._current):
                self._leave_file(self._current)
                self._sort()
        except OSError as error:
            self._around.say_unreadable(self.path, error)
            self._is_sorted = False

    def _was_truncated(self, tail: Tail) -> bool:
        """If no more than a header has been read, only a copy that differs gives it away."""
        if tail.offset > _LONGEST_HEADER:
            return False
        copies = [
            each
            for each in finding.strangers([tail.path], self._around)
            if each.identity not in self._older and self.is_rotated_name(each.path)
        ]
        if found := finding.find_copy(tail, copies, is_truncated=True):
            found[1].close()
        return found is not None and not finding.is_start_of(found[0].path, tail.path)

    def _are_in_place(self) -> bool:
        if self._current is None and os.path.exists(self.path):
            return False
        for tail in self.tails:
            try:
                status = os.stat(self.path if tail is self._current else tail.path)
            except FileNotFoundError:
                return False
            if not tail.looks_like(status):
                # While we hold a file open, no other can get its inode.
                file = self._around.held(tail)
                if not (file and file.identity.inode == status.st_ino and tail.is_in(file)):
                    return False
        return True

    def _sort(self) -> None:
        around, real = self._around, os.path.realpath(self.path)
        self._is_sorted = False
        while self._claimed:
            around.own(self._claimed.pop(), -1)
        if not (self.tails or self._rotated):
            older = finding.strangers([real], around)
            self._older = [each.identity for each in older if each.path != real]
        lost = [tail for tail in list(self.tails) if not self._locate(tail, real)]
        if lost or self._rotated:
            if self._noticed_in == around.looks:  # this look's listing may be older than that
                return
            beside = [real, self._home, *(tail.path for tail in self.tails)]
            found = [each for each in finding.strangers(beside, around) if each.path != real]
            self._older = [each.identity for each in found if each.identity in self._older]
            others = [each for each in found if each.identity not in self._older]
            for tail in lost:
                self._seek_copy(tail, others)
            if not self._add_those_between(others, real):
                return
        if self._current is None and os.path.exists(real):
            self._take_path(real)
        self._is_sorted = self._waiting.keys().isdisjoint(lost) and not self._claimed

    def _locate(self, tail: Tail, real: str) -> bool:
        """Returns whether its content is in a file that has a name."""
        around, times = self._around, (tail.modified, tail.identity.born if tail.identity else 0)
        was_held = around.held(tail) is not None
        file = finding.find_renamed(tail, around)
        if file is not None and not tail.is_in(file):
            self._leave_file(tail)
            file = None
        has_name = file is not None and file.status().st_nlink > 0
        if tail is self._current and not (has_name and tail.path == real):
            self._current, self._rotated = None, self._rotated or times
            self._noticed_in = around.looks
            if file is None or (not has_name and around.now - around.last_look > _LONG_ABSENCE):
                self._unsure.add(tail)
            if real != self._home and os.path.exists(real):
                around.say(self.path, f"now leads to {real}")
        if has_name and tail.is_read and tail is not self._current and not was_held:
            around.release(tail)
        return has_name

    def _leave_file(self, tail: Tail) -> None:
        self._around.release(tail)
        self._around.own(tail.identity, -1)
        tail.leave_file()
        self._around.own(None)

    def _seek_copy(self, tail: Tail, others: list[finding.Stranger]) -> None:
        around = self._around
        is_held = around.held(tail) is not None
        if found := finding.find_copy(tail, others, around.held(tail)):
            stranger, file, is_read = found
            others.remove(stranger)
            if is_held and not tail.is_read:  # the deleted file is quicker, and may have more
                self._claimed.append(stranger.identity)
                around.own(stranger.identity)
                return file.close()
            around.own(tail.identity, -1)
            tail.adopt(stranger.path, file, is_read=is_read)
            around.own(tail.identity)
            around.hold(tail, file)
            self._waiting.pop(tail, None)
            self._unsure.discard(tail)
        elif self._has_waited(tail) and (tail.is_read or not is_held):
            self._give_up(tail)

    def _has_waited(self, tail: Tail) -> bool:
        if self._waiting.get(tail, (None, 0))[0] != tail.size:
            self._waiting[tail] = tail.size, self._around.now
        return self._around.now >= self._waiting[tail][1] + _GRACE

    def _give_up(self, tail: Tail) -> None:
        how = "truncated" if tail.identity is None else "rotated away or deleted"
        if not tail.is_read and tail.size > tail.offset:
            lost = f"at least {tail.size - tail.offset} bytes of it are lost"
            self._around.say(self.path, f"was {how} before it was read: {lost}", once=False)
        elif tail in self._unsure or not tail.is_read:
            lost = "what was written to it since it was last read, if anything, is lost"
            self._around.say(self.path, f"was {how}, and no copy is there: {lost}", once=False)
        self._around.release(tail)
        self._around.own(tail.identity, -1)
        self.tails.remove(tail)
        self._failing.pop(tail, None)
        self._waiting.pop(tail, None)
        self._unsure.discard(tail)

    def _add_those_between(self, others: list[finding.Stranger], real: str) -> bool:
        """The files that have stood at the path since we looked. Returns False to wait."""
        if self._rotated is None:
            return True
        modified, born = self._rotated
        for each in others:
            if each.modified < modified or not self._has_stood_here(each, born):
                continue
            status = os.stat(each.path)
            if any(finding.is_backup(each, tail) for tail in self.tails):
                self._older.append(each.identity)
                continue
            if finding.may_be_copy(each.path, real) and not self._around.is_settled(
                each.path, status
            ):
                return False
            self._add(each.path, LogFile(each.path))
        return True

    def is_rotated_name(self, path: str) -> bool:
        """A name like app.1.log counts once one of our files is known to have got such a name."""
        home = self._home
        is_our_way = any(has_infix(tail.path, home) for tail in self.tails)
        return has_suffix(path, home) or (is_our_way and has_infix(path, home))

    def _has_stood_here(self, stranger: finding.Stranger, born: int) -> bool:
        was = self._home
        if self.is_rotated_name(stranger.path):
            return True
        is_link = was != os.path.join(
            os.path.realpath(os.path.dirname(self.path)), os.path.basename(self.path)
        )
        is_like = has_infix(stranger.path, was) or (
            is_link and family(stranger.path) == family(was)
        )
        return (
            is_like and stranger.path not in self._around.matches and stranger.identity.born >= born
        )

    def _take_path(self, real: str) -> None:
        file, self._home = LogFile(real), real
        if not self._around.is_owned(file.identity):
            self._current, self._rotated = self._add(real, file), None
            return
        file.close()
        if back := next((each for each in self.tails if each.identity == file.identity), None):
            self.tails.remove(back)
            self.tails.append(back)
            self._current, self._rotated = back, None

    def _add(self, path: str, file: LogFile) -> Tail:
        tail = Tail(path, file.identity)
        tail.see(file.status())
        self.tails.append(tail)
        self._around.own(tail.identity)
        self._around.hold(tail, file)
        return tail

    # Reading

    def read(self, size: int) -> tuple[bytes, bool]:
        """Whole lines, about `size` bytes of them, and whether more can be read at once."""
        around = self._around
        if self._noticed_in == around.looks:
            return b"", True
        for tail in self.tails:
            try:
                if tail.is_read and tail is not self._current:
                    continue
                if (file := around.held(tail) or finding.find_renamed(tail, around)) is None:
                    self._is_sorted = False
                    if tail in self._waiting:  # it has been looked for, and holds up no other
                        continue
                    return b"", True
                is_over = self._is_over(tail, file)
                reading = tail.read(file, size, is_final=is_over and self._has_waited(tail))
            except ContentChangedError:
                self._is_sorted = False
                return b"", True
            except OSError as error:
                around.say_unreadable(tail.path, error)
                if around.now < self._failing.setdefault(tail, around.now) + _PATIENCE:
                    return b"", False
                continue
            self._failing.pop(tail, None)
            if reading.oddity:
                around.say(self.path, reading.oddity)
            if tail.is_read and file.status().st_nlink:
                self._waiting.pop(tail, None)
            if reading.lines or (reading.has_unfinished_line and is_over):
                is_last = reading.is_last and (tail is self.tails[-1] or not tail.is_read)
                return reading.lines, not is_last
        return b"", False

    def _is_over(self, tail: Tail, file: LogFile) -> bool:
        """Whether its writer seems to have gone on to a later file."""
        if tail is self._current:
            return False
        later = self.tails[self.tails.index(tail) + 1 :]
        return file.is_packed or not file.status().st_nlink or any(map(_has_bytes, later))


def _has_bytes(tail: Tail) -> bool:
    return bool(tail.size) or (os.path.exists(tail.path) and os.path.getsize(tail.path) > 0)
