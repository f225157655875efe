import pytest
from hypothesis import given
from hypothesis import strategies as st

import wire
from chatterd_trio import LineBuffer
from chatterd_trio.protocol import records
from chatterd_trio.protocol.frames import ProtocolError

awkward = st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"a", b"\0", "é".encode()])).map(
    b"".join
)


def through_the_wire(record):
    assembler = records.Assembler()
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


def test_a_line_is_a_message_without_its_end():
    assert records.of_lines(b"a\r\n\nb\rc\nlast").messages() == [b"a", b"", b"b\rc", b"last"]


@pytest.mark.parametrize(
    "data",
    [
        b"\1\0\xff\xff\xff\xff",
        b"\1\0\0\0\0\0",
        b"\2\0\0\0\0\4\0\0\0\0",
        b"\2\0\0\0\0\4\xff\xff\xff\xff",
        b"\2\0\0\0\0\x09\0\0\0\1\0\0\0\2x",
        b"\4\0\0\0\0\1x",
    ],
)
def test_malformed_records_are_refused(data):
    with pytest.raises(ProtocolError):
        list(records.Assembler().feed([data]))


@pytest.mark.parametrize("lead", ["", "x", "xx", "xxx"])
def test_a_plain_peer_gets_a_long_line_in_whole_characters(lead):
    line = lead + "😀" * 40_000
    found = wire.pop_frames(bytearray(records.as_plain_frames(records.of_lines(line.encode()))))
    assert [kind for kind, _ in found] == [wire.MSG] * 3
    assert "".join(payload.decode() for _, payload in found) == line


@given(st.text(st.sampled_from("ab\né😀")), st.integers(1, 9))
def test_a_line_buffer_cuts_only_behind_lines_or_between_the_characters_of_long_ones(text, step):
    data, buffer = text.encode(), LineBuffer(12)
    runs = [buffer.feed(data[start : start + step]) for start in range(0, len(data), step)]
    assert b"".join([*runs, buffer.rest()]) == data
    for run in filter(None, runs):
        assert run.decode().endswith("\n") or len(run) > 9
