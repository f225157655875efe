"""The screen's tasks: events to the conversation, typed lines to the link, and drawing."""

import codecs
import contextlib
import difflib
import math
import os
import sys
import termios
from collections import Counter, deque
from collections.abc import Callable
from typing import Final

import trio
import urwid

from ... import (
    Batch,
    Change,
    Connector,
    Disconnected,
    Endpoint,
    Linked,
    Notice,
    Peer,
    Presence,
    Reconnecting,
    Statistics,
    Unsupported,
)
from ...timing import ticks
from ..failure import Failure
from ..text.stderr import Stderr
from ..text.wording import Wording
from . import widgets
from .editor import InputLine
from .names import Mentions, counted, shown_name, tagged_sender
from .text import Text, drawable
from .timers import CommandError, Timers
from .widgets import Line, Mark

_FRAME: Final = 0.1
_MAX_UNSENT: Final = 1000
_FAREWELL: Final = 1.0
_BETWEEN_BELLS: Final = 2.0
_HELP: Final = """\
/me TEXT         say what you do
/in 5m TEXT      say it after a delay
/at 09:30 TEXT   say it at a local time
/every 30s TEXT  say it again and again
/timers          list those
/cancel N        end one
/retry           dial now
/who             list the peers
/quit            leave; so does Ctrl-C
//TEXT           say /TEXT
Tab: complete. Up, Down: earlier input. PgUp, PgDn: scroll
… waiting  ✓ confirmed  » sent to a v3 peer"""


class Chat:
    def __init__(
        self,
        endpoint: Endpoint,
        wording: Wording,
        stderr: Stderr,
        observe: Callable[[Notice], None],
        *,
        was_history_asked: bool,
    ) -> None:
        self._was_history_asked = was_history_asked
        self._endpoint = endpoint
        self._wording = wording
        self._stderr = stderr
        self._observe = observe
        self._timers = timers = Timers()
        self._commands: dict[str, Callable[[str], str]] = {
            "/me": self._lacks_action,
            "/in": timers.after,
            "/at": timers.at,
            "/every": timers.every,
            "/timers": timers.listing,
            "/cancel": timers.cancel,
            "/retry": self._retry,
            "/who": self._who,
            "/help": lambda _: _HELP,
            "/quit": self._quit,
        }
        self._unsent: deque[str] = deque()
        self._typed = trio.Event()
        self._quitting = trio.Event()
        self._waiting: deque[Line] = deque()  # our own, in the order in which they are confirmed
        self._settled = 0
        self._room: Counter[str] = Counter()
        self._linked: dict[str, set[Peer]] = {}
        self._mentions = Mentions(endpoint.name)
        self._is_bell_due = False
        self._last_bell = -math.inf
        self._colours = widgets.Colours()
        self._conversation = widgets.Conversation(self._colours, self._mentions)
        self._title = urwid.AttrMap(Text([]), "bar")
        self._panel = urwid.Filler(Text([]), valign="top")

    # From the link

    async def show(self) -> None:
        with contextlib.suppress(trio.EndOfChannel):
            while True:
                for event in await self._endpoint.receive_batch():
                    if isinstance(event, Batch):
                        self._show_batch(event)
                    else:
                        self._show_notice(event)
                await trio.lowlevel.checkpoint()

    def _show_batch(self, batch: Batch) -> None:
        recent, name = batch.messages[-widgets.HISTORY :], batch.sender
        bearers = self._room[name] + len(self._linked.get(name, ())) + (name == self._endpoint.name)
        is_new = batch.said_at is None
        speaker = tagged_sender(batch) if bearers > 1 and is_new else name
        self._conversation.add([Line(speaker, data, at=batch.said_at) for data in recent])
        may_ring = is_new and trio.current_time() >= self._last_bell + _BETWEEN_BELLS
        if may_ring and not self._is_bell_due:
            self._is_bell_due = self._mentions.any_in(b"\n".join(recent))

    def _show_notice(self, event: Notice) -> None:
        self._observe(event)
        match event:
            case Reconnecting():
                return  # the title counts down
            case Unsupported(_, "history") if not self._was_history_asked:
                return
            case Linked(peer):
                self._linked[peer.name] = {peer, *self._linked.get(peer.name, ())} - {
                    event.replaces
                }
            case Disconnected(peer):
                if others := self._linked.pop(peer.name, set()) - {peer}:
                    self._linked[peer.name] = others
                if isinstance(self._endpoint, Connector):
                    self._room.clear()
            case Presence(Change.PRESENT, names):
                self._room = Counter(names)
            case Presence(Change.JOINED, names):
                self._room.update(names)
            case Presence(_, names):
                self._room -= Counter(names)
        for text in (self._wording.status(event), self._wording.notice(event)):
            if text:
                self._note(text)

    def _note(self, text: str) -> None:
        self._conversation.add([Line(None, text.encode(errors="surrogateescape"))])

    # To the link

    async def take_input(self) -> None:
        with contextlib.suppress(trio.ClosedResourceError):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._fire_timers)
                nursery.start_soon(self._send_typed)
                await self._quitting.wait()
                nursery.cancel_scope.cancel()
            if isinstance(self._endpoint, Connector) and self._endpoint.statistics().links:
                with trio.move_on_after(_FAREWELL):
                    await self.send_rest()
                    await self._endpoint.finish()

    async def _fire_timers(self) -> None:
        while True:
            self._say(await self._timers.next_text())

    async def _send_typed(self) -> None:
        with contextlib.suppress(trio.ClosedResourceError):
            while True:
                await self._typed.wait()
                self._typed = trio.Event()
                await self.send_rest()

    async def send_rest(self) -> None:
        while self._unsent:
            await self._endpoint.send(self._unsent[0])
            self._unsent.popleft()

    def output_trouble(self, patience: float) -> None:
        """A screen that is blocked stops the whole loop."""

    def count_unsent(self) -> int:
        return len(self._unsent)

    def _say(self, *texts: str) -> bool:
        if len(self._unsent) >= _MAX_UNSENT:
            self._note("not sent: too much is waiting for confirmation")
            return False
        name = self._endpoint.name
        lines = [Line(name, text.encode(errors="surrogateescape"), Mark.WAITING) for text in texts]
        self._conversation.add(lines)
        self._waiting += lines
        self._unsent += texts
        self._typed.set()
        return True

    def _submit(self, text: str) -> bool:
        self._conversation.page(-widgets.HISTORY)
        if "\n" in text:  # a pasted block, none of which is a command
            return self._say(*text.removesuffix("\n").split("\n"))
        if text.rstrip().startswith(widgets.ACTION):
            return self._say(text)
        if not text.startswith("/") or text.startswith("//"):
            return self._say(text.removeprefix("/"))
        name, _, words = text.partition(" ")
        try:
            answer = self._commands.get(name, lambda _: self._unknown(name))(words.strip())
        except CommandError as error:
            answer = f"not sent: {error}"
        for row in answer.split("\n"):
            self._note(row)
        return True

    def _choices(self) -> list[str]:
        return [*self._commands, *map(shown_name, [*self._linked, *self._room])]

    def _lacks_action(self, words: str) -> str:
        raise CommandError("say what you do, as in /me waves")

    def _unknown(self, name: str) -> str:
        close = difflib.get_close_matches(name.lower(), self._commands, 1)
        hint = f"did you mean {close[0]}?" if close else "/help lists them"
        raise CommandError(f"{name} is not a command; {hint}")

    def _retry(self, words: str) -> str:
        endpoint = self._endpoint
        if not isinstance(endpoint, Connector) or endpoint.statistics().next_dial_in is None:
            return "no dial is waiting"
        endpoint.redial_now()
        return "dialling now"

    def _who(self, words: str) -> str:
        peers = self._endpoint.statistics().peers
        names = [peer.peer.name + ("" if peer.linked else " (away)") for peer in peers]
        names += [counted(name, count) for name, count in self._room.items()]
        return ", ".join([f"{self._endpoint.name} (you)", *names])

    def _quit(self, words: str) -> str:
        self._quitting.set()
        return "leaving"

    async def abandon(self) -> None:
        self._endpoint.confirm()
        await self._endpoint.abandon()

    async def wait_until_stuck(self) -> None:
        await trio.sleep(_FAREWELL)

    async def say_goodbye(self) -> None:
        """Giving the terminal back says it."""

    # Drawing

    async def watch(self) -> None:
        """Own the terminal, and restore it however this ends."""
        # To a Latin-1 terminal, some bytes of a peer's UTF-8 would be control codes.
        urwid.set_encoding(codecs.lookup(sys.stdout.encoding).name)
        screen = urwid.display.raw.Screen(bracketed_paste_mode=True)
        screen.set_terminal_properties(colors=1 if os.environ.get("NO_COLOR") else 16)
        body = widgets.Body(self._conversation, self._panel)
        rule = urwid.AttrMap(urwid.Divider(drawable("─")), "quiet")
        footer = urwid.Pile([rule, InputLine(self._submit, self._choices)])
        frame = urwid.Frame(body, self._title, footer, focus_part="footer")
        events = urwid.TrioEventLoop()
        loop = urwid.MainLoop(
            frame,
            widgets.PALETTE,
            screen,
            handle_mouse=False,
            unhandled_input=self._scroll,
            event_loop=events,
        )
        self._stderr.diverted = self._note
        self._note("/help lists the commands")
        try:
            with loop.start():
                # Ctrl-S would block our writes to the terminal, and the heartbeats with them.
                screen.tty_signal_keys(start="undefined", stop="undefined")
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(events.run_async)
                    async for _ in ticks(_FRAME, first=0):
                        self._update(self._endpoint.statistics())
                        body.fit(screen.get_cols_rows()[0])
                        loop.draw_screen()
                        self._ring_if_due(screen)
        except* (OSError, termios.error):
            raise Failure("the terminal is gone") from None
        finally:
            self._stderr.diverted = None

    def _ring_if_due(self, screen: urwid.display.raw.Screen) -> None:
        if self._is_bell_due:
            self._is_bell_due, self._last_bell = False, trio.current_time()
            screen.write("\a")
            screen.flush()

    def _scroll(self, key: object) -> None:
        if key in ("page up", "page down"):
            self._conversation.page(1 if key == "page up" else -1)

    def _update(self, now: Statistics) -> None:
        linked = [peer.peer for peer in now.peers if peer.linked]
        only_plain = linked and all(peer.plain for peer in linked)
        while self._settled < now.messages_sent - now.unconfirmed_messages:
            self._waiting.popleft().mark = Mark.WRITTEN if only_plain else Mark.CONFIRMED
            self._settled += 1
            self._conversation.changed()
        dialled = self._wording.dialled
        if dialled is None:
            state = f"listening, {now.links} linked"
        elif now.links:
            state = f"linked with {dialled}"
        elif now.next_dial_in is None:
            state = f"NO LINK, dialling {dialled}"
        else:
            state = f"NO LINK, next dial in {now.next_dial_in:.1f}s (/retry)"
        parts = [self._endpoint.name, state]
        parts += [f"{len(self._waiting)} waiting"] * bool(self._waiting)
        parts += [f"{self._conversation.below} below (PgDn)"] * bool(self._conversation.below)
        title = shown_name(" " + "  ·  ".join(parts))
        self._title.original_widget = Text([title], clip=True)
        self._title.set_attr_map({None: "alarm" if dialled and not now.links else "bar"})
        self._panel.original_widget = widgets.panel(now, self._room, self._colours)
