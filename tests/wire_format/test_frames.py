import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wire
from chatterd_trio.wire import frames
from chatterd_trio.wire.control import Greeting, Resume, Start, encode_confirm, parse_confirm
from chatterd_trio.wire.frames import Decoder, ProtocolError


def decode(chunks):
    """Frames one by one, with the DATA between other frames joined, and whether it failed."""
    decoder, found = Decoder(), []
    try:
        for chunk in chunks:
            for kind, payloads in decoder.feed(chunk):
                found += [(kind, bytes(payload)) for payload in payloads]
    except ProtocolError:
        return merged(found), True
    return merged(found), False


def merged(found):
    result = []
    for kind, payload in found:
        if kind == frames.DATA and result and result[-1][0] == frames.DATA:
            payload = result.pop()[1] + payload
        result.append((kind, payload))
    return result


def chunked(data, cuts):
    edges = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    return [data[a:b] for a, b in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


kinds = st.sampled_from([1, 2, 5, frames.DATA, 0xFF])
some_frames = st.lists(st.tuples(kinds, st.binary(max_size=40)), max_size=8)
cuts = st.lists(st.integers(0, 500))


@pytest.mark.parametrize(
    ("kind", "payload", "encoded"),
    [
        (frames.JOIN, b"B", "43 48 01 01 00 01 42"),
        (frames.MSG, b"hi from B", "43 48 01 02 00 09 68 69 20 66 72 6f 6d 20 42"),
        (frames.PING, b"", "43 48 01 05 00 00"),
    ],
)
def test_the_bytes_of_v3(kind, payload, encoded):
    data = bytes.fromhex(encoded)
    assert frames.frame(kind, payload) == data
    for chunks in ([data], [bytes([byte]) for byte in data], [data + b"CH\x01"]):
        assert decode(chunks) == ([(kind, payload)], False)


@given(some_frames, cuts)
def test_any_chunking_gives_the_same_frames(sent, cuts):
    data = b"".join(wire.frame(*each) for each in sent)
    assert decode(chunked(data, cuts)) == (merged(sent), False)


@given(st.lists(st.sampled_from([b"", b"CH\1\2\0\1", b"x" * 1024]), max_size=30), some_frames, cuts)
def test_long_runs_of_messages_take_a_short_cut_to_the_same_result(texts, more, cuts):
    sent = [(frames.MSG, text) for text in [b"a"] * 8 + texts] + more
    data = b"".join(wire.frame(*each) for each in sent)
    assert decode(chunked(data, cuts[:2])) == (merged(sent), False)


@given(st.lists(st.sampled_from([1, 10, 65525, 65535, 70000]), min_size=1, max_size=5))
def test_data_is_framed_whatever_its_pieces(sizes):
    pieces = [bytes([index]) * size for index, size in enumerate(sizes)]
    framed = frames.frame_data(pieces, sum(sizes), after=wire.ping())
    assert decode([b"".join(framed)]) == (
        [(frames.PING, b""), (frames.DATA, b"".join(pieces))],
        False,
    )


@given(some_frames, st.binary(), cuts)
def test_any_bytes_give_the_same_result_under_any_chunking(sent, junk, cuts):
    data = b"".join(wire.frame(*each) for each in sent) + junk
    assert decode(chunked(data, cuts)) == decode([data])


@pytest.mark.parametrize(
    ("junk", "cause"),
    [
        (b"GET / HTTP/1.1", "not a chatterd"),
        (b"CH\x02\x01\0\0", "version 2"),
        (b"\x16\x03\x01\2\0\1", "TLS"),
    ],
)
def test_frames_before_a_bad_header_still_come_out(junk, cause):
    runs = Decoder().feed(wire.msg("kept") + junk)
    assert next(runs) == (frames.MSG, [b"kept"])
    with pytest.raises(ProtocolError, match=cause):
        next(runs)


def test_data_comes_out_before_its_frame_is_whole():
    assert decode([wire.frame(frames.DATA, b"abcdef")[:-2]]) == ([(frames.DATA, b"abcd")], False)


@pytest.mark.parametrize(
    "value",
    [
        Greeting(b"i" * 16, 3000),
        Resume(b"s" * 16, b"e" * 16, 1, 2, 3, 4, 5, 6),
        Start(1, 2, 3, True),
    ],
)
def test_control_payloads_allow_later_fields_and_refuse_missing_ones(value):
    payload = value.encode()[6:]
    assert type(value).parse(payload) == type(value).parse(payload + b"\0\0\0\0more") == value
    with pytest.raises(ProtocolError):
        type(value).parse(payload[: -5 if isinstance(value, Greeting) else -1])


@given(st.sampled_from([Greeting, Resume, Start]), st.binary(max_size=90))
def test_what_a_control_parser_accepts_survives_encoding(kind, payload):
    with contextlib.suppress(ProtocolError):
        if value := kind.parse(b"trio" + payload):
            assert kind.parse(value.encode()[6:]) == value


def test_a_confirm_allows_later_fields_and_refuses_missing_ones():
    [(kind, payload)] = wire.pop_frames(bytearray(encode_confirm(*range(7))))
    assert (kind, parse_confirm(payload + b"more")) == (frames.CONFIRM, tuple(range(7)))
    with pytest.raises(ProtocolError):
        parse_confirm(payload[:-1])
