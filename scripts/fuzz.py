"""Feed arbitrary bytes to the protocol layer. Only ProtocolError may come out."""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["chatterd_trio.wire"]):
    from chatterd_trio.core.flow import Flow
    from chatterd_trio.core.intake import Intake, Pool
    from chatterd_trio.core.outbox import Outbox
    from chatterd_trio.wire import frames, records
    from chatterd_trio.wire.control import Greeting, Resume, Start


def play_a_connection(chunks):
    outbox, intake = Outbox(), Intake(Pool(1 << 20), lambda: None)
    for record in (
        records.of_lines(b"a\nb\n"),
        records.of_messages([b"\n", b""]),
        records.Record(records.END),
    ):
        outbox.append(record)
    intake.open()
    flow, decoder = Flow(outbox, intake, credit=30, now=0), frames.Decoder()
    for chunk in chunks:
        for kind, payloads in decoder.feed(chunk):
            flow.outgoing(100, 1)
            if kind == frames.GREETING:
                Greeting.parse(payloads[0])
            elif kind == frames.RESUME:
                resume = Resume.parse(payloads[0])
                (outbox.resume(resume) if outbox.is_possible(resume) else outbox.rewind()).encode()
            elif kind == frames.START:
                flow.start(Start.parse(payloads[0]))
            elif kind == frames.CONFIRM:
                flow.confirm(payloads[0], 1)
            elif kind == frames.DATA:
                for record in flow.data(payloads):
                    if record.count:
                        assert len(record.messages()) == record.count
                        records.as_plain_frames(record.spoken_by(b"B"))
                    elif record.kind == records.PRESENT:
                        record.messages()
                    intake.dealt_with(record.count, record.cost)
            for record in outbox.pending():
                records.as_plain_frames(record)


def one_input(data):
    framed = [Start(0, 0, 0, fresh=True).encode()]
    for piece in data.split(b"|"):  # well-formed frames, which reach deeper than raw bytes do
        kind = frames.GREETING + sum(piece[:1]) % 5
        framed.append(frames.frame(kind, piece[1:].ljust(0 if kind == frames.DATA else 72, b"\0")))
    for chunks in (data.split(b"|"), framed):
        with contextlib.suppress(frames.ProtocolError):
            play_a_connection(chunks)


atheris.Setup(sys.argv, one_input)
atheris.Fuzz()
