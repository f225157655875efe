"""One link's channels, and the frames that carry them.

DATA frames belong to the channel of the last SELECT, and at first to channel 0, the messages. On a
new connection each side gives a STATUS for every channel that it has, and then a ROLL with the last
of the other's that it has seen. So a channel that is not named was never heard of, or is forgotten.
"""

from typing import Final

from ...wire import channels, frames
from ...wire.channels import ChannelKind, Opening
from ...wire.frames import Framer, Piece, ProtocolError
from .channel import Channel
from .commons import MIN_KEPT, Commons

_MIN_TURN: Final = 16 << 10
_MAX_UNTOLD_RESETS: Final = 65536


class Trunk:
    __slots__ = (
        "_channels",
        "_commons",
        "_has_met",
        "_last_ours",
        "_last_theirs",
        "_orphan_credit",
        "_ready",
        "_receiving_on",
        "_resets",
        "_sending_on",
        "_unnamed",
        "_unopened",
        "_untold",
        "_watched",
        "has_output",
        "is_connected",
        "round_trip",
    )

    def __init__(self, commons: Commons[Channel]) -> None:
        self._commons = commons
        self._channels: dict[int, Channel] = {}
        self._last_ours = self._last_theirs = self._sending_on = self._receiving_on = 0
        self._orphan_credit = 0  # of channels that are gone, which the peer may not know yet
        self._unnamed: dict[Channel, None] | None = None  # until the peer's ROLL
        # What each is waiting to have written: an OPEN, DATA, a STATUS, a RESET.
        self._unopened: dict[Channel, None] = {}
        self._ready: dict[Channel, None] = {}
        self._untold: dict[Channel, None] = {}
        self._resets: dict[int, str] = {}
        self._watched: dict[Channel, None] = {}  # at the next beat
        self.is_connected = self.has_output = self._has_met = False
        self.round_trip = 0.0

    def __len__(self) -> int:
        return len(self._channels)

    @property
    def undelivered(self) -> list[int]:
        """For each direction that we have ended and that is not over, what has not arrived."""
        open_ones = (each.sending for each in self._channels.values() if not each.is_delivered)
        return [each.queued - each.arrived for each in open_ones if each.is_ending]

    @property
    def streams(self) -> int:
        return sum(each.opening.kind is ChannelKind.STREAM for each in self._channels.values())

    @property
    def has_unconfirmed_lines(self) -> bool:
        return any(each.their_lines < each.sent_lines for each in self._channels.values())

    @property
    def wants_beat(self) -> bool:
        return bool(self._watched)

    def _review(self) -> None:
        is_due = bool(self._ready or self._untold or self._unopened or self._resets)
        self.has_output = is_due and self.is_connected and self._unnamed is None

    # For those who use a channel

    def open(self, opening: Opening) -> Channel:
        self._last_ours += 1
        channel = self._add(self._last_ours, opening)
        self._unopened[channel] = None
        self._review()
        return channel

    def write(self, channel: Channel, data: Piece) -> None:
        channel.sending.add(data)
        if channel.sending.sendable > 0:
            self._ready[channel] = None
            self._review()

    def end(self, channel: Channel) -> None:
        channel.sending.end()
        if channel.sending.has_sent_all:
            self.tell(channel)

    def deal(self, channel: Channel, size: int, now: float, *, unfinished: int = 0) -> None:
        """The user has dealt with so many of its bytes."""
        receiving = channel.receiving
        receiving.deal(size)
        if channel.failure or not receiving.is_trickle:
            receiving.note_pace(now, self.round_trip, self._commons)
            self.grant(channel, unfinished=unfinished)

    def grant(self, channel: Channel, *, unfinished: int = 0, overdraw: bool = False) -> None:
        receiving, commons = channel.receiving, self._commons
        if not self.is_connected or channel.failure:
            receiving.lose_credit(commons)
        elif receiving.grant(commons, unfinished=unfinished, overdraw=overdraw):
            self.tell(channel)
        if receiving.has_all:
            self.tell(channel)

    def grant_to_finish(self, channel: Channel, unfinished: int, *, is_idle: bool) -> None:
        """For a channel whose bytes are of use only in whole lines or requests.

        It `is_idle` if the user has none of them, so that waiting would free nothing.
        """
        self.grant(channel, unfinished=unfinished)
        is_stuck = self.is_connected and is_idle and not channel.receiving.credit
        if is_stuck and unfinished and self._commons.ask_overdraft(channel):
            self.grant(channel, unfinished=unfinished, overdraw=True)

    def gather(self, channel: Channel, size: int, now: float) -> None:
        """So much more of a long one has come. It counts for the pace, so that credit follows."""
        channel.receiving.gather(size)
        channel.receiving.note_pace(now, self.round_trip, self._commons)

    def discard(self, channel: Channel, unfinished: int) -> None:
        """It has failed, so its last line or request will never be whole."""
        channel.receiving.stop()
        channel.receiving.deal(unfinished)
        channel.receiving.lose_credit(self._commons)
        self._commons.end_overdraft(channel)

    def stop(self, channel: Channel) -> None:
        """Read no more of it."""
        if not channel.receiving.has_all:
            channel.receiving.stop()
            channel.receiving.recharge(self._commons)
            self.tell(channel)

    def tell(self, channel: Channel) -> None:
        if self._channels.get(channel.number) is channel:
            self._untold[channel] = None
            self._review()

    def reset(self, channel: Channel, why: str) -> None:
        """What its credit allows still goes first, as a server's last words would."""
        if self._channels.get(channel.number) is channel:
            has_last_words = channel in self._ready and self.has_output
            if has_last_words or channel not in self._unopened:
                self._resets[channel.number] = why
            channel.fail(why)
            self._remove(channel, keep_last_words=has_last_words)

    def reset_all(self, why: str) -> None:
        """The peer will find out from our next ROLL, if there is one."""
        for channel in list(self._channels.values()):
            if self.is_connected:
                self.reset(channel, why)
            else:
                channel.fail(why)
                self._remove(channel)

    def _add(self, number: int, opening: Opening) -> Channel:
        max_kept = max(self._commons.terms.max_buffer_bytes, MIN_KEPT)
        self._channels[number] = channel = Channel(number, opening, max_kept)
        self._commons.count_stream(opening.kind is ChannelKind.STREAM)
        return channel

    def _remove(self, channel: Channel, *, keep_last_words: bool = False) -> None:
        del self._channels[channel.number]
        orphaned = self._orphan_credit + channel.receiving.credit
        self._orphan_credit = min(orphaned, max(self._commons.terms.max_buffer_bytes, MIN_KEPT) * 2)
        for waiting in (self._untold, self._watched, self._unnamed or {}):
            waiting.pop(channel, None)
        if not keep_last_words:
            self._unopened.pop(channel, None)
            self._ready.pop(channel, None)
        channel.receiving.lose_credit(self._commons)
        self._commons.count_stream(-(channel.opening.kind is ChannelKind.STREAM))
        self._commons.stir(channel)
        self._review()

    # Connections

    def connect(self) -> bytes:
        """Returns our first frames."""
        self.is_connected, self._unnamed = True, dict.fromkeys(self._channels.values())
        self._untold, self._unopened, self._ready = {}, {}, {}
        # Where the peer stands is not known yet, so neither is whether it has had our end.
        statuses = [
            channels.encode_status(number, channel.status(may_end=False))
            for number, channel in self._channels.items()
        ]
        roll = channels.encode_number(frames.ROLL, self._last_theirs)
        return b"".join([*statuses, self._take_resets(), roll])

    def disconnect(self) -> None:
        self.is_connected = self.has_output = False
        self._sending_on = self._receiving_on = self._orphan_credit = 0
        for channel in self._channels.values():
            channel.receiving.lose_credit(self._commons)
            self._commons.end_overdraft(channel)

    def note_round_trip(self, seconds: float) -> None:
        self.round_trip = seconds

    def forget_peer(self) -> None:
        """Whoever has answered knows none of the channels that have crossed."""
        if self._has_met:
            self.reset_all("the peer restarted")
        self._resets, self._last_theirs, self._has_met = {}, 0, False

    # What the peer says

    @property
    def takes_data(self) -> bool:
        return self._receiving_on != 0

    @property
    def credit(self) -> int:
        """That of the channel which DATA is for."""
        channel = self._channels.get(self._receiving_on)
        return channel.receiving.credit if channel else self._orphan_credit

    def on_data(self, fragments: list[Piece]) -> None:
        if channel := self._channels.get(self._receiving_on):
            channel.receiving.add(fragments)
            self._watched[channel] = None
            self._commons.stir(channel)
        else:
            self._orphan_credit = max(self._orphan_credit - sum(map(len, fragments)), 0)

    def on_select(self, payload: bytes) -> None:
        self._receiving_on = channels.parse_number(payload)

    def on_open(self, payload: bytes) -> Channel | None:
        number, opening = channels.parse_open(payload)
        if number >= self._last_theirs or self._unnamed is not None:
            raise ProtocolError("it opened a channel out of turn")
        if len(self._resets) > _MAX_UNTOLD_RESETS:
            raise ProtocolError("it opens channels, and reads no answers")
        self._last_theirs = number
        channel = self._add(number, opening or Opening(ChannelKind.CANCEL))
        if opening is None:
            self.reset(channel, "that kind of channel is not known")
        return channel if opening else None

    def on_status(self, payload: bytes) -> None:
        number, status = channels.parse_status(payload)
        if (channel := self._channels.get(number)) is None:
            return
        sending, receiving = channel.sending, channel.receiving
        before = sending.has_sent_all, receiving.has_all, channel.is_over
        is_first = self._unnamed is not None and self._unnamed.pop(channel, False) is None
        channel.hear(status, is_first=is_first)
        receiving.recharge(self._commons)
        self._commons.stir(channel)
        if sending.sendable > 0:
            self._ready[channel] = None
        if sending.has_spare_credit:
            self._watched[channel] = None
        if (sending.has_sent_all, receiving.has_all, channel.is_over) != before or (
            is_first and before[0]
        ):
            self._untold[channel] = None
        elif channel.is_over and channel.is_over_there and channel not in self._untold:
            self._remove(channel)
        self._review()

    def on_reset(self, payload: bytes) -> None:
        number, why = channels.parse_reset(payload)
        if channel := self._channels.get(number):
            channel.fail(why or "the peer reset it")
            self._remove(channel)

    def on_roll(self, payload: bytes) -> None:
        last_seen = channels.parse_number(payload)
        if self._unnamed is None:
            raise ProtocolError("it sent a second ROLL")
        unnamed, self._unnamed, self._has_met = self._unnamed, None, True
        opened_since, self._unopened = self._unopened, {}
        for channel in unnamed:
            if channel.number > max(last_seen, 0):
                channel.sending.resume(0, channels.FIRST_CREDIT)
                self._unopened[channel] = self._untold[channel] = self._ready[channel] = None
            else:
                channel.fail("the peer reset it while the link was down")
                self._remove(channel)
        self._unopened |= opened_since
        for channel in self._channels.values():
            self._commons.stir(channel)
        self._review()

    # What we say

    def select_messages(self) -> bytes:
        """What must go ahead of DATA on channel 0."""
        if not self._sending_on:
            return b""
        self._sending_on = 0
        return channels.encode_number(frames.SELECT, 0)

    def beat(self) -> None:
        """Say what has arrived, so that it need not be kept, and give back idle credit."""
        watched, self._watched = self._watched, {}
        for channel in watched:
            channel.sending.beat()
            self._untold[channel] = None
            if channel.sending.has_spare_credit:
                self._watched[channel] = None
        self._review()

    def next_frames(self, budget: int, pack: Framer) -> list[Piece]:
        """Needs `has_output`. Channels take turns within the `budget` for DATA."""
        pieces: list[Piece] = []
        head = b""
        if self._unopened:
            opened, self._unopened = self._unopened, {}
            head = b"".join([channels.encode_open(each.number, each.opening) for each in opened])
        ready = self._ready
        turn = max(budget // (len(ready) or 1), _MIN_TURN)
        while ready and budget > 0:
            del ready[channel := next(iter(ready))]
            sending = channel.sending
            if (size := min(sending.sendable, turn)) > 0:
                if self._sending_on != channel.number:
                    self._sending_on = channel.number
                    head += channels.encode_number(frames.SELECT, channel.number)
                if sending.is_full:
                    self._commons.stir(channel)
                frame = pack if channel.may_pack else frames.frame_data
                pieces += frame(sending.take(size), size, after=head)
                head, budget = b"", budget - size
            if sending.sendable > 0:
                ready[channel] = None
            elif sending.has_sent_all and not channel.failure:
                self._untold[channel] = None
        if head or self._untold or self._resets:
            pieces.append(head + self._take_statuses() + self._take_resets())
        self._review()
        return pieces

    def _take_statuses(self) -> bytes:
        untold, self._untold = self._untold, {}
        statuses = [channels.encode_status(each.number, each.status()) for each in untold]
        for channel in untold:
            if channel.is_over and channel.is_over_there:
                self._remove(channel)
        return b"".join(statuses)

    def _take_resets(self) -> bytes:
        resets, self._resets = self._resets, {}
        if resets:
            self._ready = {each: None for each in self._ready if not each.failure}
        return b"".join(map(channels.encode_reset, resets, resets.values()))
