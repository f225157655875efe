"""Core nodes joined by byte buffers, with no Trio and no clock. The fuzzer uses them too."""

import itertools

from chatterd_trio.core.events import Reason
from chatterd_trio.core.identity import Identity
from chatterd_trio.core.messages import Batch, Message
from chatterd_trio.core.node import Life, new_connector, new_listener
from chatterd_trio.core.pool import NO_CHARGE
from chatterd_trio.core.session import Phase
from chatterd_trio.core.terms import Terms
from chatterd_trio.wire.control import Feature

_seeds = itertools.count()


def terms(name, buffer_bytes=3000, features=Feature.NONE, **more):
    return Terms(
        name=name,
        heartbeat=1,
        timeout=3,
        linger=10,
        stall=30,
        buffer_bytes=buffer_bytes,
        max_buffer_bytes=buffer_bytes,
        message=None,
        features=features | Feature.TAGS | Feature.CHANNELS,
        **more,
    )


def identity():
    return Identity(next(_seeds).to_bytes(8))


class Host:
    """A node, what it has written on each connection, and what its user has taken."""

    def __init__(self, node):
        self.node = node
        self.written = {}
        self.heard = []  # (sender, data)
        self.notices = []

    @classmethod
    def listener(cls, *, relay=False, max_peers=100, **more):
        options = {"relay": relay, "max_peers": max_peers, "keep_absent": 100}
        return cls(new_listener(terms("A", **more), identity(), 0, **options))

    @classmethod
    def connector(cls, name, now=0, **more):
        return cls(new_connector(terms(name, **more), identity(), now, peer_name="A"))

    def open(self, now):
        session = self.node.open_session("here", lambda name: None, now)
        self.written[session] = bytearray()
        self.node.switchboard.touch(session)
        self.carry_out(now)
        return session

    def carry_out(self, now):
        switchboard = self.node.switchboard
        for rounds in itertools.count():
            assert rounds < 1000, "it never comes to rest"
            if not (sessions := self.node.advance(now)):
                return
            for session in sessions:
                if session.phase is not Phase.ENDED:
                    self.written[session] += b"".join(switchboard.next_frames(session, 5000, now))
                    switchboard.written(session, now)

    def read(self, session, data, now):
        if session.is_read and session.hear(data, now):
            self.node.dialogue.receive(session, data, now)
            self.carry_out(now)

    def lose(self, session, now, how):
        if how == "hang up":
            self.node.switchboard.hung_up(session, "reset", now)
        else:
            self.node.switchboard.time_out(session, now)
        self.carry_out(now)

    def send(self, data, now, to=None):
        """Returns whether there was room."""
        node = self.node
        if node.life is not Life.OPEN:
            return False
        target = node.role.target(to, now)
        if obstacle := node.backpressure.obstacle(target, len(data)):
            node.backpressure.make_space(obstacle, target, now)
        if fits := not node.backpressure.obstacle(target, len(data)):
            node.outgoing.add(target, [data], len(data) + 4, now, lines=False)
        self.carry_out(now)
        return fits

    def take(self, now, *, singly=False):
        """Confirm what was taken before, and take more. Returns whether either happened."""
        incoming, desk = self.node.incoming, self.node.incoming.desk
        desk.confirm_taken()
        has_confirmed = incoming.confirm()
        if not (singly and desk.size):
            incoming.hand_over(1 if singly else 4096, lambda: None)
        events = list(filter(None, [desk.take()])) if singly else desk.take_batches()
        for event in events:
            if isinstance(event, Message):
                self.heard.append((event.sender, event.data))
            elif isinstance(event, Batch):
                self.heard += [(event.sender, data) for data in event.messages]
            else:
                self.notices.append(event)
        self.carry_out(now)
        return bool(events) or has_confirmed

    def check_books(self):
        """Each running sum equals what a walk through the whole state gives."""
        node = self.node
        members = node.members
        for link in members.all:
            assert not link.feed.dropped_for
            feed = link.feed
            assert feed.unconfirmed == sum(entry.record.count for entry in feed.pending())
            private = sum(entry.record.count for entry in feed.private_entries())
            oldest = feed.outbox.oldest
            dealt = feed.outbox.confirmed_of_oldest if oldest and oldest.is_private else 0
            assert feed.private_messages - dealt == private
            assert members.owed.get(link, 0) == feed.private_cost >= 0
        assert members.private_cost == sum(members.owed.values())
        assert node.members.log.slowest() in (None, *members.all)
        assert min(node.incoming.pool.total) >= 0
        assert set(members.connected) == set(node.switchboard.by_link)

    def check_that_nothing_is_held(self, now):
        for session in list(self.node.switchboard.sessions):
            self.node.switchboard.end(session, Reason.CLOSED, "", now)
        while self.take(now + 1000):
            pass
        assert self.node.incoming.pool.total == NO_CHARGE


class Cable:
    def __init__(self, connector, listener, now):
        self.ends = (connector, connector.open(now)), (listener, listener.open(now))

    def carry(self, direction, size, now):
        """Returns whether there was anything to carry."""
        (source, near), (sink, far) = self.ends[direction], self.ends[1 - direction]
        data = bytes(source.written[near][:size])
        del source.written[near][:size]
        if data:
            sink.read(far, data, now)
        return bool(data)

    def lose(self, end, now, how):
        host, session = self.ends[end]
        host.lose(session, now, how)
