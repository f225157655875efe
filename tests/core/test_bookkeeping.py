import pytest

from chatterd_trio.core.intake import STANDING, Intake, Pool
from chatterd_trio.core.outbox import Outbox
from chatterd_trio.wire import records
from chatterd_trio.wire.control import Resume, Start
from chatterd_trio.wire.frames import ProtocolError

MIB = 1 << 20


def at(records, messages, partial, confirmed):
    return Resume(b"", b"", 0, records, messages, partial, confirmed, 0)


@pytest.fixture
def outbox():
    """Three records of two lines and 14 bytes each; one and a half have been sent."""
    outbox = Outbox()
    for lines in (b"a\nb\n", b"c\nd\n", b"e\nf\n"):
        outbox.append(records.of_lines(lines))
    outbox.take(20)
    return outbox


def test_a_resume_goes_on_within_a_record(outbox):
    assert outbox.resume(at(1, 2, 4, 1)) == Start(1, 2, 4, fresh=False)
    assert b"".join(outbox.take(10)) == b"\0\2\0\0\0\4c\nd\n"
    assert outbox.unconfirmed == 5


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


def test_a_rewind_starts_at_the_first_unconfirmed_line_under_new_numbers(outbox):
    outbox.confirm(1, 1)
    assert outbox.in_doubt == 1
    assert outbox.rewind() == Start(3, 1, 0, fresh=True)
    assert b"".join(outbox.take(12)) == b"\1\0\0\0\0\1\0\0\0\2b\n"
    assert not outbox.is_possible(at(1, 2, 0, 1))


def test_a_gap_is_measured_once_all_that_was_sent_is_confirmed(outbox):
    outbox.drop()
    assert (outbox.cost, outbox.can_rejoin) == (0, False)
    outbox.confirm(1, 2)
    assert outbox.can_rejoin
    assert outbox.rejoin(skipped=10) == 14
    assert outbox.resume(at(1, 2, 5, 2)) == Start(3, 16, 0, fresh=False)


def opened(pool):
    intake = Intake(pool, lambda: None)
    intake.open()
    intake.start(Start(0, 0, 0, fresh=True))
    return intake


def test_data_beyond_the_credit_is_refused():
    with pytest.raises(ProtocolError, match="credit"):
        list(opened(Pool(MIB)).feed([bytes(STANDING + 1)]))


def test_many_senders_share_one_bound_and_take_turns():
    pool = Pool(8 * MIB)
    record = records.of_lines(bytes(8 * MIB))
    intakes = [opened(pool) for _ in range(20)]
    for intake in intakes:
        intake.ask(record.size)
    for intake in intakes:
        assert pool.used <= pool.size + record.cost
        assert intake.limit >= record.size
        [whole] = intake.feed([record.header, record.body])
        intake.dealt_with(1, whole.cost)
    for intake in intakes:
        intake.close()
    assert pool.used == 0
