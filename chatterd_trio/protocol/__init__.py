"""The wire format and the bookkeeping of delivery, as plain objects: no I/O, clocks or Trio.

docs/protocol.md is the specification. From the bytes up:

    frames    the v3 framing
    control   the payloads of the frames that only chatterd-trio peers exchange
    lines     whole lines out of arbitrary chunks
    records   batches of messages, the unit that is queued and sent again
    outbox    what one link has to send, and how far the peer has got
    intake    what one link has received, and how much more it may be sent
    flow      one connection's exchange between an outbox and the far intake
"""
