"""Frames and records, to bytes and back.

docs/protocol.md is the specification. From the bytes up:

    frames    the v3 framing
    control   the payloads of the frames that only chatterd-trio peers exchange
    lines     whole lines out of arbitrary chunks
    records   batches of messages, the unit that is queued and sent again
"""
