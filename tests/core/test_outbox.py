import pytest

from chatterd_trio.core.log import Entry
from chatterd_trio.core.outbox import Outbox
from chatterd_trio.wire import records
from chatterd_trio.wire.control import Resume, Start
from chatterd_trio.wire.frames import ProtocolError


def at(records, messages, partial, confirmed):
    return Resume(b"", b"", 0, records, messages, partial, confirmed, 0)


@pytest.fixture
def outbox():
    """Three records of two lines and 14 bytes each; one and a half have been sent."""
    outbox = Outbox()
    for order, lines in enumerate([b"a\nb\n", b"c\nd\n", b"e\nf\n"]):
        outbox.append(Entry(records.of_lines(lines), order, 0))
    outbox.take(20)
    return outbox


def test_a_resume_goes_on_within_a_record(outbox):
    assert outbox.resume(at(1, 2, 4, 1)) == Start(1, 2, 4, fresh=False)
    assert outbox.unsent_bytes == 24
    assert b"".join(outbox.take(10)) == b"\0\2\0\0\0\4c\nd\n"


@pytest.mark.parametrize(
    "position", [at(3, 6, 0, 0), at(2, 4, 1, 0), at(1, 3, 0, 0), at(1, 2, 14, 0), at(1, 2, 0, 3)]
)
def test_impossible_positions(outbox, position):
    assert not outbox.is_possible(position)


def test_a_confirmation_cannot_be_taken_back(outbox):
    outbox.confirm(1, 1)
    assert not outbox.is_possible(at(1, 2, 0, 0))
    with pytest.raises(ProtocolError):
        outbox.confirm(1, 0)


@pytest.mark.parametrize("claim", [(2, 2), (1, 3), (0, 1)])
def test_what_was_not_sent_cannot_be_confirmed(outbox, claim):
    with pytest.raises(ProtocolError):
        outbox.confirm(*claim)


def test_a_rewind_gives_back_the_unconfirmed_lines_and_takes_new_numbers(outbox):
    outbox.confirm(1, 1)
    assert outbox.in_doubt == 3
    assert [entry.record.body for entry in outbox.rewind().entries] == [
        b"b\n",
        b"c\nd\n",
        b"e\nf\n",
    ]
    assert outbox.start_fresh() == Start(3, 1, 0, fresh=True)
    assert not outbox.is_possible(at(1, 2, 0, 1))


def test_a_jump_that_a_cut_has_lost_is_made_again(outbox):
    outbox.hollow_out()
    assert not outbox.is_drained
    outbox.confirm(1, 2)
    assert (outbox.is_drained, outbox.never_given) == (True, 4)
    assert outbox.jump(14) == Start(3, 16, 0, fresh=False)
    assert outbox.is_possible(at(1, 2, 5, 2))
    assert outbox.resume(at(1, 2, 5, 2)) == Start(3, 16, 0, fresh=False)
    assert outbox.rewind().unheard_gap == 14
