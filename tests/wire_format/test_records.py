import io
import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wire
from chatterd_trio import LineBuffer
from chatterd_trio.wire import records
from chatterd_trio.wire.assembler import Assembler
from chatterd_trio.wire.frames import ProtocolError
from chatterd_trio.wire.plain import as_plain_frames

awkward = st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"a", b"\0", "é".encode()])).map(
    b"".join
)


def through_the_wire(record):
    assembler = Assembler()
    [result] = [
        each for byte in record.header + record.body for each in assembler.feed([bytes([byte])])
    ]
    return result


@given(st.lists(awkward, min_size=1), st.integers(0))
def test_messages_come_back_unchanged_from_any_point(messages, skip):
    skip %= len(messages)
    record = through_the_wire(records.of_messages(messages).after(skip))
    assert (record.messages(), record.count) == (messages[skip:], len(messages) - skip)


@given(awkward.filter(bool))
def test_lines_keep_their_bytes(data):
    record = through_the_wire(records.of_lines(data))
    assert record.raw() == data
    assert len(record.messages()) == record.count


@pytest.mark.parametrize("size", [1, 5000])
def test_each_message_is_followed_by_lf_when_raw(size):
    messages = [b"\n" * size, b"", b"x" * size]
    assert records.of_messages(messages).raw() == b"\n".join([*messages, b""])


def test_a_line_is_a_message_without_its_end():
    assert records.of_lines(b"a\r\n\nb\rc\nlast").messages() == [b"a", b"", b"b\rc", b"last"]


@given(st.lists(st.integers(1, 3000), max_size=6), st.lists(st.integers(1, 2500), min_size=1))
def test_records_survive_any_fragmenting(sizes, steps):
    sent = [
        records.of_lines(random.Random(size).randbytes(size), b"s" * (size % 256)) for size in sizes
    ]
    stream, assembler, got = (
        io.BytesIO(b"".join(r.header + r.body for r in sent)),
        Assembler(),
        [],
    )
    for step in itertools.cycle(steps):
        if not (fragment := stream.read(step)):
            break
        got += assembler.feed([fragment])
    assert [(r.header, r.body) for r in got] == [(r.header, r.body) for r in sent]
    assert assembler.size == 0


@pytest.mark.parametrize(
    ("kind", "count", "body"),
    [
        (records.LINES, 0, b"a\n"),
        (records.LINES, 3, b"a\n"),
        (records.MESSAGES, 0, records.pack_table([])),
        (records.MESSAGES, 2, records.pack_table([b"a"])),
        (records.MESSAGES, 1, records.pack_table([b"ab"])[:-1]),
        (records.MESSAGES, 1, b"\xff" * 4),
        (records.PRESENT, 0, b"x"),
        (records.END, 1, b""),
    ],
)
def test_malformed_records_are_refused(kind, count, body):
    with pytest.raises(ProtocolError):
        through_the_wire(records.Record(kind, body, count))


def test_an_oversized_record_is_refused_at_its_header():
    with pytest.raises(ProtocolError):
        list(Assembler().feed([b"\1\0\0\0\0\1\xff\xff\xff\xff"]))


@pytest.mark.parametrize("count", [1, 4])
def test_a_false_count_of_lines_is_made_true_and_not_passed_on(count):
    record = through_the_wire(records.Record(records.LINES, b"a\nb\n", count))
    assert (len(record.messages()), record.spoken_by(b"B").count) == (count, 2)


@pytest.mark.parametrize("lead", ["", "x", "xx", "xxx"])
def test_a_plain_peer_gets_a_long_line_in_whole_characters(lead):
    line = lead + "😀" * 40_000
    found = wire.pop_frames(bytearray(as_plain_frames(records.of_lines(line.encode()))))
    assert [kind for kind, _ in found] == [wire.MSG] * 3
    assert "".join(payload.decode() for _, payload in found) == line


@given(st.text(st.sampled_from("ab\né😀")), st.integers(1, 9))
def test_a_line_buffer_cuts_only_behind_lines_or_between_the_characters_of_long_ones(text, step):
    data, buffer = text.encode(), LineBuffer(12)
    runs = [buffer.feed(data[start : start + step]) for start in range(0, len(data), step)]
    assert b"".join([*runs, buffer.rest()]) == data
    for run in filter(None, runs):
        assert run.decode().endswith("\n") or len(run) > 9
