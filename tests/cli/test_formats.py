import base64
import json
import types

from hypothesis import given
from hypothesis import strategies as st

from chatterd_trio import Batch
from chatterd_trio.cli.pipes import formats
from chatterd_trio.cli.pipes.json_format import JsonFormat
from chatterd_trio.cli.text.escape import escape
from chatterd_trio.wire import records

PEER = types.SimpleNamespace(name="B", id=1)
PARTS = [b"\n", b"\r", b"\\", b"n", b'"', b"\0", b"\xff", "é😀".encode()]
texts = st.lists(st.sampled_from(PARTS)).map(b"".join)
batches = st.one_of(
    texts.filter(bool).map(records.of_lines), st.lists(texts, min_size=1).map(records.of_messages)
).map(lambda record: Batch(PEER, "B", record))


@given(batches)
def test_text_is_one_escaped_line_for_each_message(batch):
    shown = b"".join(formats.TextFormat("A", timestamps=False).messages(batch))
    assert shown == b"".join(
        b"chatterd: A message from B: %s\n" % escape(each) for each in batch.messages
    )


@given(batches)
def test_json_gives_every_message_back(batch):
    events = map(json.loads, b"".join(JsonFormat(None).messages(batch)).splitlines())
    recovered = [
        base64.b64decode(e["base64"]) if "base64" in e else e["text"].encode() for e in events
    ]
    assert recovered == batch.messages


def test_empty_lines_under_a_long_name_come_in_bounded_pieces():
    batch = Batch(PEER, "B" * 255, records.of_lines(b"\n" * 200_000))
    pieces = formats.TextFormat("A", timestamps=False).messages(batch)
    sizes = [(len(piece), piece.count(b"\n")) for piece in pieces]
    assert max(size for size, _ in sizes) < 17 << 20
    assert sum(lines for _, lines in sizes) == 200_000
