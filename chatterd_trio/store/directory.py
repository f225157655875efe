"""The state directory: its files, its one owner, and whether it is what the last process left.

format       the version, written once when the directory is complete. Its inode and change
             time are recorded, and no copy or backup keeps those.
running      there while a process has it open, or after one was killed
state.db     SQLite, with state.db-wal while it is `running`
"""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final, NamedTuple

from ..core import history
from ..core.spool.changes import LOGS, Changes, Contents, Row
from ..core.spool.stored_log import Kind
from ..wire.control import ID_SIZE, Lineage
from . import appends, forks
from .database import Database
from .errors import StateError, StateInUseError, damaged
from .folders import make_folder

VERSION: Final = 1
_FORMAT: Final = "chatterd-trio state "
_IDENTITY: Final = ".identity"
_MACHINE_ID: Final = Path("/etc/machine-id")


class Opened(NamedTuple):
    database: Database
    contents: Contents
    lineage: Lineage
    is_copy: bool
    unstored: dict[tuple[str, str], Any]  # notes for the first commit


@contextlib.contextmanager
def open_directory(where: str, *, dials: bool, has_history: bool = False) -> Iterator[Opened]:
    """Raises StateError."""
    path = Path(where)
    with contextlib.ExitStack() as stack:
        try:
            folder = _lock(path := path.absolute(), stack)
            opened = _open(path, folder, stack, "connect" if dials else "listen")
            if has_history:
                opened.contents.recent.extend(_recent(opened))
        except OSError as error:
            raise _unusable(path, error) from None
        yield opened


def _recent(opened: Opened) -> Iterator[Row]:
    for key, (kind, source, _) in opened.contents.notes.get(LOGS, {}).items():
        if (
            kind != Kind.PRIVATE
            and not source
            and (extent := opened.contents.extents.get(int(key)))
        ):
            yield from opened.database.latest(int(key), extent[1].cost - history.MAX_BYTES)


def check_directory(where: str) -> None:
    """As far as can be seen without opening its database. Raises StateError."""
    path = Path(where).absolute()
    try:
        if not path.exists():
            make_folder(os.fsencode(path), mode=0o700)
        with contextlib.suppress(FileNotFoundError):
            _check_marker(path, (path / "format").read_bytes().decode(errors="replace"))
        if not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        raise _unusable(path, error) from None


def _unusable(path: Path, error: OSError) -> StateError:
    return StateError(f"cannot use the state directory {path}: {error.strerror or error}")


def _lock(path: Path, stack: contextlib.ExitStack) -> int:
    if str(path / "state.db") in forks.inherited:
        raise StateInUseError(f"the state directory {path} was in use when this process was forked")
    if not path.exists():
        make_folder(os.fsencode(path), mode=0o700)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, folder)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StateInUseError(f"the state directory {path} is in use by another process") from None
    stack.callback(fcntl.flock, folder, fcntl.LOCK_UN)  # which a forked child would otherwise keep
    return folder


def _open(path: Path, folder: int, stack: contextlib.ExitStack, role: str) -> Opened:
    marker, file = path / "format", path / "state.db"
    if is_complete := marker.exists():
        _check_marker(path, marker.read_bytes().decode(errors="replace"))
        if not file.exists():
            raise damaged(str(path), "state.db is missing")
        if (path / "running").exists() and not (path / "state.db-wal").exists():
            raise damaged(str(path), "state.db-wal is missing")
    os.close(os.open(file, os.O_RDWR | os.O_CREAT, 0o600))  # SQLite's other files take its mode
    database = stack.enter_context(contextlib.closing(Database(str(file))))
    stack.callback(_note_closing, path, folder)  # however it ends, since closing deletes the log
    if (version := database.version()) > VERSION:
        raise _too_new(path, version)
    if is_complete and not version:
        raise damaged(str(path), "state.db is empty")
    database.prepare(new_version=None if version else VERSION)
    contents = database.load()
    known = contents.notes.get(_IDENTITY, {}).get("")
    if known is not None and known["role"] != role:
        raise StateError(f"the state directory {path} belongs to `{known['role']}`, not `{role}`")
    if not is_complete:
        _write_marker(marker)
    stamp = [marker.stat().st_ino, marker.stat().st_ctime_ns, _machine()]
    is_copy = known is not None and known["stamp"] != stamp
    if known is None or is_copy:
        known = {"role": role, "id": os.urandom(ID_SIZE).hex(), "run": 0, "stamp": stamp}
    known["run"] += 1
    notes = appends.recover(contents.notes) | {(_IDENTITY, ""): known}
    with contextlib.suppress(OSError):  # on a full disk, what is stored can still be sent
        database.commit(Changes(notes=notes))
        (path / "running").touch(0o600)
        os.fsync(folder)
        notes = {}
    lineage = Lineage(bytes.fromhex(known["id"]), known["run"])
    return Opened(database, contents, lineage, is_copy, notes)


def _note_closing(path: Path, folder: int) -> None:
    with contextlib.suppress(OSError):
        (path / "running").unlink()
        os.fsync(folder)


def _check_marker(path: Path, text: str) -> None:
    version = text.strip().removeprefix(_FORMAT)
    if not (text.startswith(_FORMAT) and version.isascii() and version.isdigit()):
        raise damaged(str(path), "its file `format` is not readable")
    if int(version) > VERSION:
        raise _too_new(path, int(version))


def _too_new(path: Path, version: int) -> StateError:
    return StateError(
        f"the state directory {path} has format {version}, and this release knows up to {VERSION}:"
        " upgrade chatterd-trio"
    )


def _write_marker(marker: Path) -> None:
    with (draft := marker.with_suffix(".new")).open("w") as file:
        file.write(f"{_FORMAT}{VERSION}\n")
        file.flush()
        os.fsync(file.fileno())
    draft.rename(marker)


def _machine() -> str:
    try:
        return _MACHINE_ID.read_text()
    except OSError:  # as in most containers
        return ""
