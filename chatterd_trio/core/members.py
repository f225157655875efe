"""The links for which messages are kept, and the sums over all their feeds.

A link is a member from its JOIN until it is dropped, and again once it has heard of its gap. To be
a member, to be watched by the log and to have a feed that is not dropped are one and the same.

A broadcast goes into the shared log, and stays in the backlog until some member has confirmed it.

With a state directory or NATS, that store keeps messages. Each feed is then only a window on what
its peer is owed, so it is neither inherited nor reported when it is dropped.
"""

from collections import OrderedDict
from typing import Final

from ..wire import records
from ..wire.control import NO_SECRET, Feature, Start
from ..wire.records import Record
from .agenda import Agenda
from .audience import Audience
from .backlog import Backlog
from .channels.channel import Channel
from .channels.commons import Commons
from .events import Dropped, DropReason, Resending, Skipped
from .feed import Feed
from .history import History
from .inbox import Inbox
from .link import Link, LinkPhase
from .log import Entry, Log
from .losses import Losses
from .peer import Peer

# Messages for single peers cannot share memory as broadcasts do, so they have a joint bound.
_PRIVATE_BUFFERS: Final = 8
# Beyond that, each peer may still be owed this much, so that full ones hold up no other.
_OWN_SHARE: Final = 64 << 10
_PACED_FROM: Final = 4096  # smaller steps fill no window


class Members:
    def __init__(
        self, commons: Commons[Channel], inbox: Inbox, agenda: Agenda, *, shares: bool
    ) -> None:
        """Only a listener `shares`."""
        self._terms = terms = commons.terms
        self.commons = commons
        self._has_windows = terms.has_store
        self._inbox = inbox
        self._agenda = agenda
        self._shares = shares
        expects_latecomers = shares and Feature.ONCE not in terms.features
        self.log: Log[Link] = Log(terms.buffer_bytes - 1 if expects_latecomers else 0)
        self.backlog = Backlog()
        has_history = Feature.HISTORY in terms.features and not self._has_windows
        self._history = History[Entry]() if has_history else None
        self.want_history: dict[Link, int] = {}
        self.audience = Audience()
        self.shared_window = terms.buffer_bytes
        self.all: dict[Link, None] = {}
        self.connected: dict[Link, None] = {}  # members or not
        # The private cost of each link that has any; the longest without progress first.
        self.owed: OrderedDict[Link, int] = OrderedDict()
        self.private_cost = 0
        self.joint_bound = _PRIVATE_BUFFERS * terms.buffer_bytes
        self.own_share = min(_OWN_SHARE, terms.buffer_bytes // _PRIVATE_BUFFERS) or 1
        self.losses = Losses(2 * self.joint_bound + records.MAX_BODY)
        self.last_order = 0
        self.meetings = 0  # and partings for good: whenever a wait for a link may be over
        self.heard_from_spool = 0  # of our own messages for all, what some peer has confirmed
        self.has_ended = self.end_is_heard = False

    # Giving them records

    def broadcast(self, record: Record, now: float) -> None:
        self._share(self.backlog.append(record, self._next_order(), now))

    def relay(self, record: Record, speaker: Link | None, now: float) -> None:
        entry = Entry(record, self._next_order(), now, said_by=speaker.peer.id if speaker else 0)
        self._share(entry)
        if speaker is not None:
            speaker.feed.note_own(entry)

    def address(self, link: Link, record: Record, now: float) -> None:
        entry = Entry(record, self._next_order(), now, True)
        if link.heir is not None:
            self._queue(link, entry)  # in case it returns after all, for as long as that is free
            if link.feed.private_cost >= link.pace.window or self.private_cost >= self.joint_bound:
                self.drop(link, DropReason.LEFT)
            link = link.last_heir
        if reason := link.feed.dropped_for:
            self._report(link, reason, record.count)
            self.losses.add(link.peer, record)
        self._queue(link, entry)

    def show(self, link: Link, record: Record, now: float) -> None:
        """Put a record from the store into a link's window."""
        self._queue(link, Entry(record, self._next_order(), now, True))

    def note_heard_from_spool(self, messages: int) -> None:
        self.heard_from_spool = messages

    def window_space(self, link: Link) -> int:
        """Beyond the joint bound each keeps a little, so that full ones hold up no other."""
        is_tight = self.private_cost >= self.joint_bound
        return (self.own_share if is_tight else link.pace.window) - link.feed.private_cost

    def announce_gap(self, link: Link, missed: int) -> None:
        link.feed.miss(missed)
        self._agenda.write(link)

    def tell(self, link: Link, notice: Record, now: float) -> None:
        self._queue(link, Entry(notice, self._next_order(), now))

    def tell_history(self, now: float) -> None:
        """To each that has asked, once it is settled what that one inherits."""
        if self._history is not None:
            for link in [each for each in self.want_history if not each.feed.is_held]:
                earlier = self._history.last(self.want_history.pop(link), link.feed.owed_from())
                self.tell_first(link, earlier, now)

    def tell_first(self, link: Link, notice: Record | None, now: float) -> None:
        if notice is not None:
            link.feed.push_front([Entry(notice, 0, now)])
            self._agenda.write(link)

    def end(self, now: float) -> None:
        """Declare the end of input, to all members and to those to come."""
        if not self.has_ended:
            self.has_ended = True
            for link in self.all:
                self._tell_end(link, now)

    def _tell_end(self, link: Link, now: float) -> None:
        if self._has_windows:
            self._agenda.relieve(link)  # the store says when
        else:
            self.tell(link, Record(records.END), now)

    def _share(self, entry: Entry) -> None:
        self.log.append(entry)
        if self._history is not None and entry.record.count:
            self._history.add(entry, self._terms.epoch + entry.at)
        self.audience.note(entry.record)
        self.log.trim()

    def _queue(self, link: Link, entry: Entry) -> None:
        link.feed.append(entry)
        self._agenda.write(link)
        self._recount(link)

    def _next_order(self) -> int:
        self.last_order += 1
        return self.last_order

    # Coming

    def new_link(self, peer: Peer, secret: bytes, now: float) -> Link:
        link = Link(peer, Feed(self.log, peer.id), self.commons, secret, now)
        link.feed.begin(self.backlog)
        self._admit(link, now)
        return link

    def expect(self, peer: Peer, secret: bytes, now: float) -> Link:
        """For a name that nobody has. It is owed nothing that is shared, so its log is empty."""
        link = Link(peer, Feed(Log(0), peer.id), self.commons, secret, now)
        self.all[link] = None
        return link

    def gone_target(self, peer: Peer, reason: DropReason, now: float) -> Link:
        """For a peer whose link is gone: what is sent to it is reported as lost."""
        link = Link(peer, Feed(self.log, peer.id), self.commons, NO_SECRET, now)
        link.move_to(LinkPhase.GONE)
        link.feed.drop(reason)
        return link

    def _admit(self, link: Link, now: float) -> None:
        self.all[link] = None
        self.log.watch(link)
        self._agenda.relieve(link)
        if self.has_ended:
            self._tell_end(link, now)

    def connect(self, link: Link) -> None:
        self.connected[link] = None
        self._agenda.relieve(link)

    def start_over(self, link: Link, now: float) -> Start:
        """For a connector whose listener knows nothing of what went before."""
        if (repeats := link.feed.outbox.in_doubt) and not link.passes_over_repeats:
            self._inbox.post(Resending(link.peer, repeats), link)
        if link.feed.has_confirmed_end:
            link.feed.forget_end()
            self.tell(link, Record(records.END), now)
        start = link.feed.rewind()
        self._recount(link)
        return start

    def recall(self, link: Link) -> None:
        """For a member that knew an earlier listener: it is owed all that this one has said."""
        link.feed.recall()
        self.log.watch(link)

    def bequeath(self, earlier: Link, heir: Link) -> None:
        """The heir must be a member."""
        if not self._has_windows:
            heir.feed.inherit(earlier.feed)
        self.log.watch(heir)
        self._recount(heir)
        self._agenda.write(heir)
        self.retire(earlier, heir)

    def fold(self, announced: Link, *, into: Link) -> None:
        """A new link is really an old one, which has had all but its private messages."""
        if reason := into.feed.dropped_for:
            self._lose_private(announced, reason)
        into.feed.adopt_private(announced.feed)
        self._recount(into)
        self._agenda.write(into)
        self.retire(announced, into)
        self.drop(announced, DropReason.LEFT)

    def hold(self, link: Link, *, is_held: bool) -> None:
        link.feed.hold(is_held)
        self._agenda.write(link)
        self._agenda.relieve(link)

    def jump(self, link: Link, now: float, *, rejoin: bool) -> Start:
        """Announce a link's gap. With `rejoin`, a dropped link is a member again."""
        was_dropped = link.feed.dropped_for is not None
        backlog = self.backlog if rejoin else None
        start, missed = link.feed.jump(backlog, is_window=self._has_windows)
        self._agenda.relieve(link)
        if missed:
            self._inbox.post(Skipped(link.peer, missed), link)
        if was_dropped and rejoin:
            link.note_progress(now)
            self._admit(link, now)
        elif was_dropped:
            link.feed.drop(DropReason.CLOSED)
        return start

    # Going

    def disconnect(self, link: Link) -> None:
        del self.connected[link]
        self.audience.remove(link)
        self._agenda.relieve(link)
        link.forget_pace(self._terms)
        if not self.connected:
            self.shared_window = self._terms.buffer_bytes

    def retire(self, link: Link, heir: Link | None) -> None:
        link.retire(heir)
        self.meetings += 1
        self._agenda.relieve(link)

    def drop(self, link: Link, reason: DropReason, *, is_quiet: bool = False) -> None:
        """Stop keeping messages for a link."""
        if link not in self.all:
            return
        is_known = not (is_quiet or link.phase is LinkPhase.ANNOUNCED) or link in self.owed
        if link.heir is None and is_known and not self._has_windows:
            self._lose_private(link, reason, link.feed.unconfirmed)
        del self.all[link]
        self.want_history.pop(link, None)
        self.log.unwatch(link)
        link.feed.drop(reason)
        self.meetings += 1
        self.log.trim()
        self._recount(link)
        self._agenda.write(link)
        self._agenda.relieve(link)

    def exclude(self, guest: Link) -> None:
        """It is no member, and never becomes one."""
        self.drop(guest, DropReason.LEFT, is_quiet=True)
        guest.feed.hold(True)

    def let_go(self, link: Link) -> None:
        """It has been dropped, and now loses its place too."""
        link.move_to(LinkPhase.GONE)
        self.meetings += 1
        self._agenda.relieve(link)

    def give_up_on_departed(self) -> None:
        """A flush does not wait for a peer that said goodbye: it reports what that is owed."""
        for link in [link for link in self.owed if link.phase is LinkPhase.RETIRED]:
            if link.heir is None:
                self._lose_private(link, DropReason.LEFT)
                link.feed.miss(sum(record.count for record in self.take_private(link)[0]))

    def take_private(self, link: Link) -> tuple[list[Record], Start | None]:
        """Keep nothing more that was sent to this peer alone. See Feed.take_private."""
        taken = link.feed.take_private(is_plain=link.peer.plain)
        self._recount(link)
        self._agenda.relieve(link)
        return taken

    def report_leftovers(self) -> None:
        """At the end, say what each member was still to get."""
        for link in () if self._has_windows else self.all:
            if link.feed.unconfirmed and link.phase is not LinkPhase.ANNOUNCED and not link.heir:
                has_left = link.phase is LinkPhase.RETIRED
                reason = DropReason.LEFT if has_left else DropReason.CLOSED
                self._report(link, reason, link.feed.unconfirmed)

    def _lose_private(self, link: Link, reason: DropReason, count: int | None = None) -> None:
        lost = [entry.record for entry in link.feed.private_entries()]
        for record in lost:
            self.losses.add(link.peer, record)
        if count := count or sum(record.count for record in lost):
            self._report(link, reason, count)

    def _report(self, link: Link, reason: DropReason, unconfirmed: int) -> None:
        self._inbox.post(Dropped(link.peer, reason, unconfirmed, link in self.connected), link)

    # Keeping the sums

    def note_progress(self, link: Link, freed: int, now: float, round_trip: float) -> None:
        """The peer has taken something, and its feed has let go of `freed` bytes."""
        link.note_progress(now)
        if freed >= _PACED_FROM:
            link.pace.add(freed, now, round_trip, self._terms)
        self.review(link)
        if len(self.owed) > 1 and link in self.owed:
            self.owed.move_to_end(link)

    def meet(self, link: Link) -> None:
        """The peer has shown what it is, or its channels have a connection again."""
        self.meetings += 1
        self.review(link)

    def review(self, link: Link) -> None:
        """Act on what a peer has confirmed."""
        feed, backlog = link.feed, self.backlog
        if feed.has_confirmed_end:
            self.end_is_heard = True
        if feed.confirmed_serial > backlog.confirmed:
            backlog.confirm(feed.confirmed_serial, feed.confirmed_offset)
            self.shared_window = link.pace.window
        if self.log.end.number:
            self.log.trim()
            if not feed.has_unsent:
                self.audience.add(link)
        self._recount(link)
        self._agenda.relieve(link)

    def note_sent(self, link: Link) -> bool:
        """Its connection has taken what it could. Returns whether more is waiting."""
        feed = link.feed
        has_unsent = feed.has_unsent
        if feed.private_cost != self.owed.get(link, 0):  # a record was cut into pieces
            self._recount(link)
        if self._shares:
            if feed.offered:
                self.backlog.note_offered(feed.offered)
            if not has_unsent:
                self.audience.add(link)
        return has_unsent

    def _recount(self, link: Link) -> None:
        cost = link.feed.private_cost
        self.private_cost += cost - self.owed.get(link, 0)
        if cost:
            self.owed[link] = cost
        else:
            self.owed.pop(link, None)
