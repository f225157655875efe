"""What an endpoint's tasks share: the core's node, and the step that carries out its decisions.

Whoever changes the node calls `carry_out`, or in a hot loop `carry_out_soon`.
"""

import math
import threading
from collections.abc import Callable
from typing import Final

import trio

from ..core.backpressure import Bound
from ..core.channels.channel import Channel
from ..core.events import Reason
from ..core.link import Link
from ..core.node import Life, Node
from ..core.role import Role
from ..core.session import Phase, Session
from ..timing import Clocks, WallStepped, is_virtual_time, watch_skew
from .heartbeat import Heartbeat
from .host import Bell, current_host
from .outlet import Outlet
from .senders import Senders
from .waking import Turn, Wakeup

_PARTED: Final = Life.PARTED  # an enum's members are slow to look up
_PARTING_BUDGET: Final = 0.5
_CLOSE_BEHIND: Final = 0.0003  # beyond this gap, a write of its own costs a sender little


class Station:
    def __init__(self, node: Node[Role]) -> None:
        self.node = node
        self.now = trio.lowlevel.current_clock().current_time
        # When a confirmation may begin to wait. In a simulation that would only blur the times.
        self.may_wait_from: Callable[[], float | None] = (
            (lambda: None) if is_virtual_time() else self.now
        )
        self.heartbeat = Heartbeat()
        self.outlets: dict[Session, Outlet] = {}
        self.host = host = current_host.get()
        self.turn = Turn(host.check_cancelled, host.checkpoint)
        self.arrival: Bell = Wakeup()  # of events, for whoever receives
        self.closed = trio.Event()
        self.wall_steps = 0
        self._changed = trio.lowlevel.ParkingLot()
        self._paused_readers = trio.lowlevel.ParkingLot()
        self._watchers = self._meetings = 0
        self.links_changed = trio.lowlevel.ParkingLot()
        self._senders = Senders()
        self._life = Life.OPEN  # as last carried out
        self.chores = host.new_chores(self._do_chores)
        # When the running task next waits, so that what it does until then is batched.
        self.carry_out_soon = self.chores.soon
        self._is_rung = False
        self._thread, self._token = threading.get_ident(), trio.lowlevel.current_trio_token()
        self.catch_up: Callable[[], None] = lambda: None  # with what other threads have done
        self._lone_write_at = -math.inf
        self._look_at_store: Callable[[], None] | None = None
        self.services: dict[str, Callable[[Link, Channel], None]] = {}  # which take new streams
        self.streams: dict[Channel, Callable[[], None]] = {}  # which wake their users

    def keep_with(self, look: Callable[[], None]) -> None:
        self._look_at_store = look

    def tell_arrivals_to(self, bell: Bell) -> None:
        self.arrival = bell

    def catch_up_with(self, catch_up: Callable[[], None]) -> None:
        self.catch_up = catch_up

    def carry_out(self, *, is_chore: bool = False) -> None:
        node, now = self.node, self.now()
        self._lone_write_at = -math.inf
        # A write to each of many is made once for all that is said in a turn of the loop.
        with_audience = is_chore or len(self.outlets) < 2
        while sessions := node.advance(now, with_audience=with_audience):
            for session in sessions:
                if outlet := self.outlets.get(session):
                    if outlet.beat_period != session.beat_period:
                        self.heartbeat.set_period(outlet, session.beat_period)
                    outlet.attend(node.switchboard, now)
                    if not session.is_open and session.phase is Phase.ENDED:
                        del self.outlets[session]
        if not with_audience and node.members.audience.is_due:
            self.carry_out_soon()
        if node.inbox.size or node.answering.cancelled:
            self.arrival.wake()
        if node.calling.ended:
            for call in node.calling.take_ended():
                call.waiter.wake()
        if node.streams.news:
            self._wake_streams()
        if self._look_at_store is not None:
            self._look_at_store()
        if node.agenda.relieved:
            self._senders.wake(node.agenda.take_relieved())
        if node.members.meetings != self._meetings:
            self._meetings = node.members.meetings
            self.links_changed.unpark_all()
        if self._watchers:
            self._changed.unpark_all()
            if not node.incoming.is_full:
                self._paused_readers.unpark_all()
        # An alarm that comes too early does no harm, and moving it costs more than a message.
        if node.agenda.due_at < (alarm_at := self.chores.alarm_at) or node.role.due_at < alarm_at:
            self.chores.set_alarm(node.due_at)
        if node.life is not self._life:
            self._life = node.life
            self._senders.wake_all()
            self.links_changed.unpark_all()
            if node.life >= Life.CLOSED:
                self.closed.set()
                self.arrival.wake()

    def _wake_streams(self) -> None:
        for channel, link in self.node.streams.take_news().items():
            if link is not None:
                self.services[channel.opening.name](link, channel)
            elif wake := self.streams.get(channel):
                wake()

    def ring(self) -> None:
        """`carry_out_soon`, from any thread."""
        if threading.get_ident() == self._thread:
            self.carry_out_soon()
        elif not self._is_rung:
            try:
                self._is_rung = True
                self._token.run_sync_soon(self._answer_ring)
            except trio.RunFinishedError:
                pass
            except BaseException:  # from a signal handler
                self._is_rung = False
                raise

    def _answer_ring(self) -> None:
        self._is_rung = False
        self.catch_up()
        self._do_chores()

    def _do_chores(self) -> None:
        if self._life is not _PARTED:
            self.node.incoming.confirm(self.may_wait_from())
            self.carry_out(is_chore=True)

    def hand_over(self, most: int) -> None:
        """From the inbox to the desk."""
        if self.node.incoming.hand_over(most, self.ring):
            self.carry_out_soon()

    def carry_out_send(self, now: float, *, is_for_all: bool = False) -> None:
        """A lone message is written by the task that sent it. Those close behind it gather."""
        last = self._lone_write_at
        if now - last < _CLOSE_BEHIND or (is_for_all and len(self.outlets) > 1):
            self.carry_out_soon()
            return
        self.carry_out()
        self._lone_write_at = now
        if last == -math.inf:
            self.turn.renew()

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        """For a condition on the node."""
        self._watchers += 1
        try:
            while not condition():
                await self._changed.park()
        finally:
            self._watchers -= 1

    async def wait_while_full(self) -> None:
        """Of messages that know no credit. Thousands may wait, so nothing else wakes them."""
        self._watchers += 1
        try:
            while self.node.incoming.is_full:
                await self._paused_readers.park()
        finally:
            self._watchers -= 1

    async def wait_closed(self) -> None:
        """In one of the user's tasks."""
        await (
            self.host.checkpoint() if self.closed.is_set() else self.host.in_trio(self.closed.wait)
        )

    async def wait_for_space(self, find_target: Callable[[], Link | None], size: int) -> None:
        """`find_target` raises once nothing more may be sent."""
        backpressure, lines = self.node.backpressure, set()
        try:
            while obstacle := backpressure.obstacle(target := find_target(), size):
                retry_at = backpressure.make_space(obstacle, target, self.now())
                self.carry_out_soon()
                if backpressure.obstacle(target, size) is obstacle:
                    lines.add(line := backpressure.line(target))
                    await self._senders.wait(
                        line,
                        retry_at,
                        at_joint_bound=obstacle is Bound.JOINT,
                        is_small=size <= backpressure.own_share,
                    )
        finally:
            if lines:
                self._senders.wake(lines)

    # Connections

    def plug_in(self, outlet: Outlet) -> None:
        self.outlets[outlet.session] = outlet
        self.node.switchboard.touch(outlet.session)
        self.carry_out()

    def end(self, session: Session, reason: Reason, detail: str = "") -> None:
        self.node.switchboard.end(session, reason, detail, self.now())
        self.carry_out()

    async def say_goodbye(self) -> None:
        """Say goodbye on every connection, and close."""
        switchboard = self.node.switchboard
        try:
            self.node.say_goodbye(self.now())
            self.carry_out()
            with trio.move_on_after(_PARTING_BUDGET):
                await self.wait_until(lambda: not switchboard.sessions)
        finally:
            self.cut_off()

    def cut_off(self) -> None:
        """Close without another word to any peer."""
        self.node.cut_off(self.now())
        self.carry_out()

    # Tasks

    async def beat(self) -> None:
        switchboard = self.node.switchboard
        while True:
            outlets = await self.heartbeat.next_beats()
            now = self.now()
            if left := [outlet.session for outlet in outlets if outlet.beat(now)]:
                for session in left:
                    switchboard.touch(session)
                    self.node.reports.tell(session, now)
                self.carry_out()

    async def watch_clocks(self, clocks: Clocks | None, after_suspend: Callable[[], None]) -> None:
        if clocks is None and is_virtual_time():
            return  # the machine's clocks have no bearing on a MockClock
        async for change in watch_skew(clocks=clocks):
            self.node.inbox.post(change)
            if isinstance(change, WallStepped):
                self.wall_steps += 1
            else:
                for outlet in self.outlets.values():
                    outlet.silence.slept(change.seconds, self.now())
                after_suspend()
            self.carry_out()
