"""A logging handler. It takes no lock that the link's thread could be waiting for."""

import contextlib
import encodings.idna  # noqa: F401 (which a name lookup would import in a thread)
import importlib
import logging
import os
import socket
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final

from ..api.connector import Connector, connect
from ..api.settings import check_seconds
from ..runtime.exiting import call_at_exit
from ..runtime.trace import is_tracing
from ..transport.tls import Tls
from ..wire.records import MAX_MESSAGE
from . import termination
from .courier import Courier
from .journal import Journal
from .tray import Tray, report

_handlers: Final["weakref.WeakSet[LinkHandler]"] = weakref.WeakSet()
_inherited: Final[list[object]] = []  # a child must not close its parent's database


def _forget_links() -> None:
    termination.forget()
    for handler in _handlers:
        handler._forget_link()


os.register_at_fork(after_in_child=_forget_links)


class LinkHandler(logging.Handler):
    """Sends each record, formatted, as one message to `peer`, given as NAME@HOST:PORT.

    `name` is the host's by default, and `key` is a file from `keygen`. The other options are those
    of `connect`. When its buffer or `state` directory is full and the collector takes nothing for
    `max_wait` seconds, records are dropped and counted. At the end it waits while there is
    progress, and `linger` seconds without.
    """

    def __init__(
        self,
        peer: str,
        name: str | None = None,
        *,
        level: int | str = logging.NOTSET,
        key: str | os.PathLike[str] | None = None,
        state: str | os.PathLike[str] | None = None,
        max_wait: float = 2.0,
        linger: float = 3.0,
        **options: Any,
    ) -> None:
        check_seconds(max_wait=max_wait)
        if "give_up" in options:
            raise TypeError("a LinkHandler never gives up, so it takes no give_up")
        if key is not None:
            options["tls"] = Tls.from_key(key)
        own_name = socket.gethostname() if name is None else name
        # As a guest it is sent no messages, which nobody here would read.
        options = {"guest": True, "confirm": "manual", "fast_redial": True, **options}

        def open_link(folder: Path | None) -> contextlib.AbstractAsyncContextManager[Connector]:
            return connect(peer, name=own_name, state=folder, linger=linger, **options)

        open_link(None)  # which checks the options, and opens nothing until it is entered
        self._state = None if state is None else _checked(Path(state).absolute())
        self._open_link = open_link
        self._max_wait = max_wait
        self._linger = linger
        self._opening = threading.RLock()
        self._link: tuple[Tray, Courier] | None = None
        self._forget_exit: Callable[[], None] | None = None
        self._is_registered = True  # with logging, which closes it at exit
        super().__init__(level)
        _handlers.add(self)
        self._open()

    def _open(self) -> tuple[Tray, Courier]:
        with self._opening:
            if (link := self._link) is None:
                tray = Tray(self._max_wait, self._new_journal())
                link = tray, Courier(tray, self._open_link, self._state, self._linger)
                self._link = link
                try:
                    link[1].thread.start()
                except RuntimeError:
                    self._link = None
                    raise
                self._forget_exit = call_at_exit(self.close, only_in_children=self._is_registered)
                termination.listen()
            return link

    def _new_journal(self) -> Journal | None:
        with contextlib.suppress(OSError):  # the courier will say what is wrong with the directory
            return Journal.create(self._state) if self._state else None
        return None

    def _forget_link(self) -> None:
        if self._link is not None and (journal := self._link[0].journal) is not None:
            journal.close()
        _inherited.append(self._link)
        self._link, self._opening = None, threading.RLock()

    def handle(self, record: logging.LogRecord) -> bool:
        """Like any handler's, but without its lock."""
        if passed := self.filter(record):
            self.emit(passed if isinstance(passed, logging.LogRecord) else record)
        return bool(passed)

    def emit(self, record: logging.LogRecord) -> None:
        """Queue the record. After `close` or a fork, this opens the link again."""
        try:
            if not is_tracing.get():
                data = self.format(record).encode(errors="backslashreplace")
                for start in range(0, len(data) or 1, MAX_MESSAGE):
                    self._put(data[start : start + MAX_MESSAGE])
                if termination.is_under_way():
                    self._wind_down()
                else:
                    termination.listen()
        except RecursionError:
            raise
        except Exception:
            self.handleError(record)

    def _put(self, data: bytes) -> None:
        if self._link is not None or threading.main_thread().is_alive():
            tray, courier = self._link or self._open()
            if tray.put(data, may_wait=threading.get_ident() != courier.thread.ident):
                return courier.ring_if_idle()
        report(f"a log record came too late to be sent: {data.decode(errors='replace')}")

    def _wind_down(self) -> None:
        """The process may die at any moment now, so nothing is left waiting."""
        if (link := self._link) is not None and threading.current_thread() is not link[1].thread:
            link[1].flush_or_say_so(self._max_wait)

    def flush(self) -> None:
        """Wait at most `max_wait` until all is confirmed, or with `state` is on disk here."""
        if (link := self._link) is not None and threading.current_thread() is not link[1].thread:
            link[1].flush(self._max_wait)

    def close(self) -> None:
        """Send what is left, and say on stderr how much could not be."""
        with self._opening:
            link, self._link, self._is_registered = self._link, None, False
            forget_exit, self._forget_exit = self._forget_exit, None
        if link is not None:
            link[1].close()
        if forget_exit is not None:
            forget_exit()
        super().close()


def _checked(state: Path) -> Path:
    """So that a directory that cannot be used is an error for whoever configures it."""
    from ..store.directory import check_directory

    # Here, since a fork while the courier's thread imports it would leave half of it to the child.
    importlib.import_module("..api.state", __package__)
    check_directory(str(state))
    return state
