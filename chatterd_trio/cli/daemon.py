"""A run of `listen` or `connect`: its tasks, its signals, and how it ends."""

import contextlib
import functools
import os
import signal
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Final, Protocol

import trio

from .. import (
    Connector,
    DialFailed,
    Disconnected,
    Endpoint,
    GaveUp,
    Linked,
    Notice,
    Rejected,
    StateError,
    Tls,
    UnconfirmedError,
    Unsupported,
    defaults,
)
from .failure import Failure, cannot_listen, lines
from .first_of import first_of
from .monitoring.signals import USER_SIGNALS, obey_user_signal
from .monitoring.systemd import Notifier
from .pipes.front import Pipes
from .pipes.transfer import Transfer
from .process.garbage import Collector
from .reloading import reload
from .text.stderr import LAST_OUTPUT, Stderr
from .text.wording import Wording

_DRAIN: Final = 1.0
_LAST_SYNC: Final = 5.0
_SIGNALS: Final = (signal.SIGINT, signal.SIGTERM, *USER_SIGNALS)


class Front(Protocol):
    """What faces the user: the pipes, or the screen. Its tasks may raise Failure."""

    async def show(self) -> None:
        """Show events, until the endpoint is closed and all have been shown."""

    async def take_input(self) -> None:
        """Send what the user gives. Returning asks for a clean end."""

    async def watch(self) -> None:
        """Whatever else must run until the very end."""

    def output_trouble(self, patience: float) -> str | None:
        """Why output is failing, or has made no progress for that long."""

    async def send_rest(self) -> None:
        """Send what `take_input` held when it was cancelled."""

    def count_unsent(self) -> int: ...

    async def abandon(self) -> None:
        """Close the endpoint at a good moment, which must come soon."""

    async def wait_until_stuck(self) -> None:
        """Return once `show` has made no progress for a while."""

    async def say_goodbye(self) -> None: ...


async def run(
    args: Namespace, block: contextlib.AbstractAsyncContextManager[Endpoint], tls: Tls | None
) -> int:
    stderr = Stderr(timestamps=args.timestamps, shows_trace=args.verbose)
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    hang_up = () if under_nohup and tls is None else (signal.SIGHUP,)
    with contextlib.ExitStack() as outer, Notifier() as notifier:

        @functools.cache
        def take_signals() -> AsyncIterator[int]:
            return outer.enter_context(trio.open_signal_receiver(*_SIGNALS, *hang_up))

        if args.nats is None:  # a wait for NATS has nothing at stake, so any signal may end it
            take_signals()
        async with contextlib.AsyncExitStack() as stack:
            try:
                endpoint = await stack.enter_async_context(block)
            except OSError as error:
                raise cannot_listen(args.addr, error) from None
            signals = take_signals()
            daemon = _Daemon(args, endpoint, tls, stderr, notifier)
            await daemon.prepare(stack)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(stderr.run)
                if problems := await daemon.run(signals):
                    stderr.fail("; ".join(problems))
                stderr.finish()
                nursery.cancel_scope.relative_deadline = LAST_OUTPUT
        # What comes now would find the default handlers, and spoil a clean exit.
        signal.pthread_sigmask(signal.SIG_BLOCK, (*_SIGNALS, *hang_up))
    return 1 if problems else 0


class _Daemon:
    def __init__(
        self,
        args: Namespace,
        endpoint: Endpoint,
        tls: Tls | None,
        stderr: Stderr,
        notifier: Notifier,
    ) -> None:
        self._args = args
        self._endpoint = endpoint
        self._tls = tls
        self._stderr = stderr
        self._notifier = notifier
        self._problems: list[str] = []
        self._running = trio.CancelScope()  # cancelled by the first reason to stop
        self._shown = trio.Event()
        self._closed_itself = False
        self._has_quit = False
        self._first_signal, self._second_signal = trio.Event(), trio.Event()
        self._transfer = Transfer(args, endpoint, stderr)
        self._links = 0
        self._collector = Collector()
        self._extras: list[Callable[[], Awaitable[None]]] = [notifier.feed_watchdog]

    async def prepare(self, stack: contextlib.AsyncExitStack) -> None:
        args, endpoint, stderr = self._args, self._endpoint, self._stderr
        wording = Wording(
            args.name, endpoint.peer_name if isinstance(endpoint, Connector) else None
        )
        self._front: Front
        if args.ui:
            from .screen import open_screen

            self._front = open_screen(args, endpoint, wording, stderr, self._observe)
        else:
            self._front = Pipes(args, endpoint, self._transfer, wording, stderr, self._observe)
        if args.expose or args.forward:
            from .tunnels.ports import Ports

            ports = Ports(args, endpoint, stderr)
            await ports.bind(stack)
            self._extras.append(ports.run)
        if args.metrics:
            from .monitoring.health import Health
            from .monitoring.server import Server

            max_backoff = (args.max_backoff_ms or 0) / 1000 or defaults.MAX_BACKOFF
            server = Server(endpoint, Health(endpoint, self._front.output_trouble, max_backoff))
            stderr.say(f"metrics at http://{await server.bind(args.metrics)}/metrics")
            self._extras.append(server.run)
        if args.exit_on_eof and os.isatty(2) and not os.isatty(0):
            from .monitoring.progress import show_progress

            self._extras.append(lambda: show_progress(endpoint, stderr))

    async def run(self, signals: AsyncIterator[int]) -> list[str]:
        """Returns what went wrong."""
        endpoint, front = self._endpoint, self._front
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._obey, signals)
            nursery.start_soon(self._show)
            for task in (front.watch, self._transfer.watch, *self._extras):
                nursery.start_soon(self._contain, task)
            self._notifier.notify("READY=1\nSTATUS=0 linked")
            with self._running:
                async with trio.open_nursery() as until_stopped:
                    until_stopped.start_soon(self._stop_after, self._take_input)
                    until_stopped.start_soon(self._stop_after, self._wait_closed)
            self._notifier.notify("STOPPING=1")
            await self._wind_down()
            nursery.cancel_scope.cancel()
        if not (self._has_quit or self._problems):
            self._problems += self._transfer.problems(is_stopped=self._first_signal.is_set())
        unconfirmed, unsent = endpoint.statistics().unconfirmed_messages, front.count_unsent()
        if unconfirmed and await self._is_spooled():
            self._stderr.say(f"{lines(unconfirmed)} safe in the spool, for the next run to send")
            if self._transfer.is_whole:
                self._problems.append("not everything was confirmed")
        else:
            unsent += unconfirmed
        if unsent:
            self._problems.append(f"{lines(unsent)} unconfirmed")
        return self._problems

    async def _is_spooled(self) -> bool:
        if self._endpoint.spool is not None:
            with trio.move_on_after(_LAST_SYNC), contextlib.suppress(StateError):
                await self._endpoint.sync()
                return True
        return False

    async def _wind_down(self) -> None:
        endpoint, front = self._endpoint, self._front
        if self._closed_itself:  # nobody will send again what has arrived, so show it all
            await self._wait_until_shown()
        elif not self._problems:
            with (
                trio.move_on_after(_DRAIN),
                contextlib.suppress(trio.ClosedResourceError, UnconfirmedError),
            ):
                await front.send_rest()
                if endpoint.spool is None or self._links:
                    await endpoint.flush()
        if not self._shown.is_set():
            await first_of(front.abandon, self._second_signal.wait)
        await endpoint.abandon()
        await self._wait_until_shown()
        if not self._shown.is_set():
            self._stderr.say("stdout is blocked, so not everything that arrived was printed")
        elif self._first_signal.is_set() and not self._problems:
            with trio.move_on_after(LAST_OUTPUT):
                await self._contain(front.say_goodbye)

    async def _wait_until_shown(self) -> None:
        """After a signal only while there is progress, and after a second one not at all."""

        async def lose_patience() -> None:
            await self._first_signal.wait()
            await self._front.wait_until_stuck()

        if not self._shown.is_set():
            await first_of(self._shown.wait, lose_patience, self._second_signal.wait)

    async def _take_input(self) -> None:
        await self._front.take_input()
        self._has_quit = self._args.ui

    async def _wait_closed(self) -> None:
        await self._endpoint.wait_closed()
        self._closed_itself = True

    async def _contain(self, task: Callable[[], Awaitable[None]]) -> None:
        try:
            await task()
        except Failure as failure:
            if str(failure) not in self._problems:
                self._problems.append(str(failure))
            self._running.cancel()

    async def _stop_after(self, task: Callable[[], Awaitable[None]]) -> None:
        await self._contain(task)
        self._running.cancel()

    async def _show(self) -> None:
        await self._contain(self._front.show)
        self._shown.set()

    def _observe(self, event: Notice) -> None:
        if isinstance(event, Disconnected | Rejected | DialFailed):
            self._collector.note_ending(self._links)
        self._transfer.observe(event)
        match event:
            case Linked(replaces=None):
                self._count_links(+1)
            case Disconnected():
                self._count_links(-1)
            case Unsupported(peer, "follow") if isinstance(self._endpoint, Connector):
                self._problems.append(f"{peer.name} cannot take followed files: upgrade it")
                self._running.cancel()
            case GaveUp(after) if not self._transfer.is_whole:
                self._problems.append(f"gave up after {round(after * 1000)}ms without a link")

    def _count_links(self, change: int) -> None:
        self._links += change
        self._notifier.notify(f"STATUS={self._links} linked")

    async def _obey(self, signals: AsyncIterator[int]) -> None:
        async for number in signals:
            if number in USER_SIGNALS:
                obey_user_signal(number, self._endpoint, self._stderr)
            elif number == signal.SIGHUP and self._tls and not self._args.ui:
                reload(self._tls, self._endpoint, self._stderr)
            elif number == signal.SIGHUP and self._args.output is not None:
                pass  # logrotate's way to ask for a reopening, which each write does anyway
            else:
                (self._second_signal if self._first_signal.is_set() else self._first_signal).set()
                self._running.cancel()
