"""The core under any order of sends, reads, cuts and restarts that Hypothesis can think of."""

import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from chatterd_trio import Gap, Linked, Reason, Resending
from chatterd_trio.core.session import Phase
from nodes import Cable, Host

NAMES = "BC"
names = st.sampled_from(NAMES)
sizes = st.sampled_from([0, 0, 30, 900, 5000, 40_000])


def numbers(heard, sender):
    return [int(data.partition(b":")[0]) for each, data in heard if each == sender]


class Network(RuleBasedStateMachine):
    @initialize(relay=st.booleans(), buffer_bytes=st.sampled_from([3000, 100_000]))
    def link_all(self, relay, buffer_bytes):
        self.now, self.relay, self.count = 0, relay, 0
        self.hub = Host.listener(relay=relay, buffer_bytes=buffer_bytes)
        self.lives = {name: [Host.connector(name)] for name in NAMES}
        self.cables, self.old_cables = {}, []
        self.said = {}  # by host
        self.owed = {name: set() for name in NAMES}
        self.settle()
        self.peers = {n.peer.name: n.peer for n in self.hub.notices if isinstance(n, Linked)}

    def say(self, host, size, to=None):
        self.count += 1
        if fits := host.send(b"%d:%s" % (self.count, b"x" * size), self.now, to):
            self.said.setdefault(host, []).append(self.count)
        return fits

    @rule(name=names, size=sizes)
    def connector_sends(self, name, size):
        self.say(self.lives[name][-1], size)

    @rule(to=st.none() | names, size=sizes, times=st.integers(1, 4))
    def listener_sends(self, to, size, times):
        for _ in range(times):
            if self.say(self.hub, size, to and self.peers[to]):
                for name in to or NAMES:
                    self.owed[name].add(self.count)

    @rule(name=names, direction=st.integers(0, 1), size=st.sampled_from([3, 7, 60, 999, 99_999]))
    def bytes_arrive(self, name, direction, size):
        self.cables[name].carry(direction, size, self.now)

    @rule(name=names)
    def a_round_trip_passes(self, name):
        for direction in (0, 1, 0):
            self.cables[name].carry(direction, 99_999, self.now)

    @rule(name=st.none() | names, singly=st.booleans())
    def a_user_takes(self, name, singly):
        (self.lives[name][-1] if name else self.hub).take(self.now, singly=singly)

    @rule(name=names, listener=st.sampled_from(["hang up", "time out", None]))
    def redial(self, name, listener):
        cable = self.cables[name]
        cable.lose(0, self.now, "time out")
        if listener:
            cable.lose(1, self.now, listener)
        self.old_cables.append(cable)
        self.cables[name] = Cable(self.lives[name][-1], self.hub, self.now)

    @rule(name=names, is_stopped=st.booleans())
    def restart(self, name, is_stopped):
        cable = self.cables[name]
        for each in (*self.old_cables, cable):  # it has to have been known, to be succeeded
            if each is not cable and each.ends[0][0] is self.lives[name][-1]:
                each.lose(1, self.now, "time out")
        self.a_round_trip_passes(name)
        if is_stopped:
            self.lives[name][-1].node.say_goodbye(self.now)
            self.lives[name][-1].carry_out(self.now)
            cable.carry(0, 999_999, self.now)
        cable.lose(1, self.now, "hang up")
        self.old_cables.append(cable)
        self.lives[name].append(Host.connector(name, self.now))
        self.cables[name] = Cable(self.lives[name][-1], self.hub, self.now)
        self.a_round_trip_passes(name)

    @rule(seconds=st.sampled_from([0.1, 40, 200]))
    def time_passes(self, seconds):
        self.now += seconds
        self.hub.carry_out(self.now)

    def hosts(self):
        return [self.hub, *(lives[-1] for lives in self.lives.values())]

    @invariant()
    def the_books_balance_and_no_peer_breaks_the_protocol(self):
        for host in self.hosts():
            host.check_books()
            for session in host.written:
                assert not session.ending or session.ending[0] is not Reason.PROTOCOL_ERROR

    def settle(self):
        for cable in self.old_cables:
            cable.lose(1, self.now, "time out")
        for _ in range(2):  # a connection may be ended by an older one that arrives late
            for name, lives in self.lives.items():
                cable = self.cables.get(name)
                if cable is None or any(each.phase is Phase.ENDED for _, each in cable.ends):
                    for end in (0, 1) if cable else ():
                        cable.lose(end, self.now, "time out")
                    self.cables[name] = Cable(lives[-1], self.hub, self.now)
            cables = self.cables.values()
            rounds = itertools.count()
            while any(
                [
                    *(each.carry(way, 99_999, self.now) for each in cables for way in (0, 1)),
                    *(host.take(self.now) for host in self.hosts()),
                ]
            ):
                assert next(rounds) < 5000, "it never comes to rest"
            self.time_passes(4)

    def teardown(self):
        if not hasattr(self, "peers"):
            return
        self.settle()
        self.the_books_balance_and_no_peer_breaks_the_protocol()
        repeats = 0
        for name, lives in self.lives.items():
            # Upwards: once and in order, and all of it unless its sender died.
            heard = numbers(self.hub.heard, name)
            assert heard == sorted(set(heard))
            assert set(self.said.get(lives[-1], ())) <= set(heard)
            # Downwards: in order in each life, and what never came is counted.
            runs = [numbers(life.heard, "A") for life in lives]
            assert all(run == sorted(set(run)) for run in runs)
            got = set().union(*runs)
            assert got <= self.owed[name]
            missing = len(self.owed[name] - got)
            if self.relay:
                for other in set(NAMES) - {name}:
                    relayed = {number for life in lives for number in numbers(life.heard, other)}
                    missing += len(set(numbers(self.hub.heard, other)) - relayed)
            for life in lives[:-1]:  # a gap that it had been told of, and died before reading
                life.notices += [n for n in life.node.inbox._queue if isinstance(n, Gap)]
            gaps = sum(n.count for life in lives for n in life.notices if isinstance(n, Gap))
            assert missing == gaps if len(lives) == 1 else missing <= gaps
            repeats += sum(map(len, runs)) - len(got)
        assert repeats <= sum(n.count for n in self.hub.notices if isinstance(n, Resending))
        for host in self.hosts():
            assert not host.node.members.backlog.unconfirmed
            host.check_that_nothing_is_held(self.now)


TestNetwork = Network.TestCase
TestNetwork.settings = settings(max_examples=150, stateful_step_count=60)
