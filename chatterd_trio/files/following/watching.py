"""Hearing of changes in folders, from inotify."""

import os
from typing import Final

import trio
from inotify_simple import INotify, flags

_NAMES: Final = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.ATTRIB
_GONE: Final = flags.DELETE_SELF | flags.MOVE_SELF


class Watcher:
    """Without inotify, or beyond its limits, it hears nothing, and `problem` says why."""

    def __init__(self) -> None:
        self._folders: dict[int, str] = {}
        self._inotify: INotify | None = None
        self.problem: str | None = None
        try:
            self._inotify = INotify(nonblocking=True)
        except OSError as error:
            self.problem = error.strerror

    def close(self) -> None:
        if self._inotify is not None:
            self._inotify.close()

    def watch(self, folders: set[str]) -> bool:
        """Returns whether any is new, and so may have changed unheard. This blocks."""
        if self._inotify is None:
            return False
        has_new = False
        for folder in folders.difference(self._folders.values()):
            try:
                self._folders[self._inotify.add_watch(folder, flags.MODIFY | _NAMES | _GONE)] = (
                    folder
                )
                has_new = True
            except (FileNotFoundError, PermissionError):
                pass
            except OSError as error:
                self.problem = error.strerror
        return has_new

    async def wait(self) -> None:
        if self._inotify is None:
            await trio.sleep_forever()
        await trio.lowlevel.wait_readable(self._inotify)

    def take(self) -> tuple[set[str], bool]:
        """The files that were written to, and whether anything else has happened."""
        written, is_more = set(), False
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            if event.mask == flags.MODIFY:
                written.add(os.path.join(self._folders.get(event.wd, ""), event.name))
                continue
            is_more = True
            if event.mask & (_GONE | flags.IGNORED):
                self._folders.pop(event.wd, None)
        return written, is_more
